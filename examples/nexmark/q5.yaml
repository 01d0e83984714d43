# Hot items: the auctions with the most bids in the last 10 seconds, every 2 seconds. Up to 100 may share the lead.
apiVersion: millrace.dev/v1alpha1
kind: StreamApp
metadata: {name: nexmark-q5}
spec:
  kafka: {bootstrapServers: "kafka:9092"}
  topology:
    - name: hot
      stream: {topic: nexmark.bids, timestamp: value.dateTime}
      steps:
        - window: {hopping: {size: 10s, advance: 2s}}
        - aggregate: {store: counts, fields: {auction: {first: value.auction}, bids: {count: {}}}}
        - {name: final-counts, suppress: {untilWindowCloses: {}}}
        - groupBy: "'all'"
        - aggregate: {store: leaders, fields: {top: {topN: {count: 100, by: value.bids, value: value}}}}
        - {name: final-leaders, suppress: {untilWindowCloses: {}}}
        - toStream: {}
        - flatMapValues: value.top.filter(each, each.bids == value.top[0].bids)
        - to: {topic: nexmark.q5}
