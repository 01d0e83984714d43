# Top ten: each auction's ten highest bids. Of equal bids, the first comes first.
apiVersion: millrace.dev/v1alpha1
kind: StreamApp
metadata: {name: nexmark-q19}
spec:
  kafka: {bootstrapServers: "kafka:9092"}
  topology:
    - name: top-bids
      stream: {topic: nexmark.bids, timestamp: value.dateTime}
      steps:
        - aggregate: {fields: {top: {topN: {count: 10, by: value.price, value: value}}}}
        - to: {topic: nexmark.q19}
