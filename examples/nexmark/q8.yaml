# Monitor new users: people who joined and opened an auction in the same period of 10 seconds.
apiVersion: millrace.dev/v1alpha1
kind: StreamApp
metadata: {name: nexmark-q8}
spec:
  kafka: {bootstrapServers: "kafka:9092"}
  topology:
    - name: sellers
      stream: {topic: nexmark.auctions, timestamp: value.dateTime}
      steps:
        - groupBy: value.seller
        - window: {tumbling: 10s}
        - count: {}
    - name: new-sellers
      stream: {topic: nexmark.persons, timestamp: value.dateTime}
      steps:
        - window: {tumbling: 10s}
        - aggregate: {fields: {name: {last: value.name}}}
        - join: {with: sellers, value: left}
        - to: {topic: nexmark.q8}
