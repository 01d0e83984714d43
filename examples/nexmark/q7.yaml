# Highest bid: the bids with the highest price in each period of 10 seconds. Up to 100 may share that price.
apiVersion: millrace.dev/v1alpha1
kind: StreamApp
metadata: {name: nexmark-q7}
spec:
  kafka: {bootstrapServers: "kafka:9092"}
  topology:
    - name: highest
      stream: {topic: nexmark.bids, timestamp: value.dateTime}
      steps:
        - remove: [channel, url]
        - groupBy: "'all'"
        - window: {tumbling: 10s}
        - aggregate: {fields: {top: {topN: {count: 100, by: value.price, value: value}}}}
        - suppress: {untilWindowCloses: {}}
        - toStream: {}
        - flatMapValues: value.top.filter(bid, bid.price == value.top[0].price)
        - to: {topic: nexmark.q7}
