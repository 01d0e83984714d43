# User sessions: how many bids a user made in each session. A gap of over 10 seconds ends one.
apiVersion: millrace.dev/v1alpha1
kind: StreamApp
metadata: {name: nexmark-q11}
spec:
  kafka: {bootstrapServers: "kafka:9092"}
  topology:
    - name: sessions
      stream: {topic: nexmark.bids, timestamp: value.dateTime}
      steps:
        - groupBy: value.bidder
        - window: {session: 10s}
        - aggregate: {fields: {bids: {count: {}}}}
        - suppress: {untilWindowCloses: {}}
        - to: {topic: nexmark.q11}
