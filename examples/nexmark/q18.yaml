# Last bid: each bidder's latest bid on each auction.
apiVersion: millrace.dev/v1alpha1
kind: StreamApp
metadata: {name: nexmark-q18}
spec:
  kafka: {bootstrapServers: "kafka:9092"}
  topology:
    - name: last-bids
      stream: {topic: nexmark.bids, timestamp: value.dateTime}
      steps:
        - selectKey: string(value.bidder) + '/' + string(value.auction)
        - toTable: {store: last-bids}
        - to: {topic: nexmark.q18}
