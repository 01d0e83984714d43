# Processing-time windows: how many bids a user made in each 10 seconds of the workers' own clock.
apiVersion: millrace.dev/v1alpha1
kind: StreamApp
metadata: {name: nexmark-q12}
spec:
  kafka: {bootstrapServers: "kafka:9092"}
  topology:
    - name: recent
      stream: {topic: nexmark.bids, timestamp: now()}
      steps:
        - groupBy: value.bidder
        - window: {tumbling: 10s, grace: 10s}
        - aggregate: {fields: {bids: {count: {}}}}
        - to: {topic: nexmark.q12}
