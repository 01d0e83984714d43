# Winning bids: each auction with its highest bid. Of equal bids, the first wins.
apiVersion: millrace.dev/v1alpha1
kind: StreamApp
metadata: {name: nexmark-q9}
spec:
  kafka: {bootstrapServers: "kafka:9092"}
  topology:
    - name: auctions
      table: {topic: nexmark.auctions, timestamp: value.dateTime}
    - name: winners
      stream: {topic: nexmark.bids, timestamp: value.dateTime}
      steps:
        - join: {with: auctions, value: "{'bid': left, 'auction': right}"}
        - filter: value.bid.dateTime <= value.auction.expires
        - aggregate: {fields: {winner: {maxBy: {by: value.bid.price, value: value}}}}
        - mapValues: "value.winner.auction.merge({'bid': value.winner.bid.without(['channel', 'url'])})"
        - to: {topic: nexmark.q9}
