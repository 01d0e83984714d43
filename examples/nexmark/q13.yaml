# Bounded side input: each bid with a row that is looked up by its auction. A topic takes the place of the file.
apiVersion: millrace.dev/v1alpha1
kind: StreamApp
metadata: {name: nexmark-q13}
spec:
  kafka: {bootstrapServers: "kafka:9092"}
  topology:
    - name: side-input
      globalTable: {topic: nexmark.side-input}
    - name: enriched
      stream: {topic: nexmark.bids, timestamp: value.dateTime}
      steps:
        - remove: [channel, url, extra]
        - join: {with: side-input, key: value.auction % 10000, value: "left.merge({'value': right})"}
        - to: {topic: nexmark.q13}
