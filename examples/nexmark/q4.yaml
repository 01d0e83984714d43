# Average price for a category: the mean of its auctions' winning bids.
apiVersion: millrace.dev/v1alpha1
kind: StreamApp
metadata: {name: nexmark-q4}
spec:
  kafka: {bootstrapServers: "kafka:9092"}
  topology:
    - name: auctions
      table: {topic: nexmark.auctions, timestamp: value.dateTime}
    - name: averages
      stream: {topic: nexmark.bids, timestamp: value.dateTime}
      steps:
        - join: {with: auctions, value: "{'bid': left, 'auction': right}"}
        - filter: value.bid.dateTime <= value.auction.expires
        - aggregate:
            store: winners
            fields: {category: {first: value.auction.category}, price: {max: value.bid.price}}
        - groupBy: value.category
        - aggregate: {store: averages, fields: {average: {avg: value.price}}}
        - to: {topic: nexmark.q4}
