# Auction statistics: each auction's bids and prices for each day.
apiVersion: millrace.dev/v1alpha1
kind: StreamApp
metadata: {name: nexmark-q17}
spec:
  kafka: {bootstrapServers: "kafka:9092"}
  topology:
    - name: statistics
      stream: {topic: nexmark.bids, timestamp: value.dateTime}
      steps:
        - groupByKey: {}
        - window: {calendar: day}
        - aggregate:
            fields:
              bids: {count: {}}
              rank1Bids: {count: {}, where: value.price < 10000}
              rank2Bids: {count: {}, where: value.price >= 10000 && value.price < 1000000}
              rank3Bids: {count: {}, where: value.price >= 1000000}
              least: {min: value.price}
              most: {max: value.price}
              average: {avg: value.price}
              total: {sum: value.price}
        - to: {topic: nexmark.q17}
