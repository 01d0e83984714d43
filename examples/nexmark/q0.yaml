# Pass-through: every bid, as it is.
apiVersion: millrace.dev/v1alpha1
kind: StreamApp
metadata: {name: nexmark-q0}
spec:
  kafka: {bootstrapServers: "kafka:9092"}
  topology:
    - name: bids
      stream: {topic: nexmark.bids, timestamp: value.dateTime}
      steps:
        - remove: [channel, url]
        - to: {topic: nexmark.q0}
