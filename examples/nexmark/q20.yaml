# Bids with their auctions, in category 10. A bid may come before its auction, so this joins two streams; it keeps a
# week of each, where SQL would keep all.
apiVersion: millrace.dev/v1alpha1
kind: StreamApp
metadata: {name: nexmark-q20}
spec:
  kafka: {bootstrapServers: "kafka:9092"}
  topology:
    - name: auctions
      stream: {topic: nexmark.auctions, timestamp: value.dateTime}
      steps:
        - filter: value.category == 10
    - name: expanded
      stream: {topic: nexmark.bids, timestamp: value.dateTime}
      steps:
        - join: {with: auctions, within: 7d, value: "{'bid': left, 'auction': right}"}
        - to: {topic: nexmark.q20}
