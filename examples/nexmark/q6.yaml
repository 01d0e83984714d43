# Average selling price by seller: the mean winning bid of the seller's 10 auctions that close last.
apiVersion: millrace.dev/v1alpha1
kind: StreamApp
metadata: {name: nexmark-q6}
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
            fields:
              seller: {first: value.auction.seller}
              expires: {first: value.auction.expires}
              price: {max: value.bid.price}
        - groupBy: value.seller
        - aggregate: {store: latest, fields: {prices: {topN: {count: 10, by: value.expires, value: value.price}}}}
        - filter: size(value.prices) > 0
        - mapValues: "{'average': double(value.prices.sum()) / size(value.prices)}"
        - to: {topic: nexmark.q6}
