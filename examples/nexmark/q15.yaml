# Bidding statistics: each day's bids, bidders and auctions, in all and in three ranks of price.
apiVersion: millrace.dev/v1alpha1
kind: StreamApp
metadata: {name: nexmark-q15}
spec:
  kafka: {bootstrapServers: "kafka:9092"}
  topology:
    - name: statistics
      stream: {topic: nexmark.bids, timestamp: value.dateTime}
      steps:
        - groupBy: "'all'"
        - window: {calendar: day}
        - aggregate:
            fields:
              bids: {count: {}}
              rank1Bids: {count: {}, where: value.price < 10000}
              rank2Bids: {count: {}, where: value.price >= 10000 && value.price < 1000000}
              rank3Bids: {count: {}, where: value.price >= 1000000}
              bidders: {countDistinct: value.bidder}
              rank1Bidders: {countDistinct: value.bidder, where: value.price < 10000}
              rank2Bidders: {countDistinct: value.bidder, where: value.price >= 10000 && value.price < 1000000}
              rank3Bidders: {countDistinct: value.bidder, where: value.price >= 1000000}
              auctions: {countDistinct: value.auction}
              rank1Auctions: {countDistinct: value.auction, where: value.price < 10000}
              rank2Auctions: {countDistinct: value.auction, where: value.price >= 10000 && value.price < 1000000}
              rank3Auctions: {countDistinct: value.auction, where: value.price >= 1000000}
        - to: {topic: nexmark.q15}
