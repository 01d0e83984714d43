# Log by minute: every bid, under the name of its day and minute. A topic takes the place of the query's folders.
apiVersion: millrace.dev/v1alpha1
kind: StreamApp
metadata: {name: nexmark-q10}
spec:
  kafka: {bootstrapServers: "kafka:9092"}
  topology:
    - name: log
      stream: {topic: nexmark.bids, timestamp: value.dateTime}
      steps:
        - remove: [channel, url]
        - selectKey: time.format(timestamp, 'dt=%Y-%m-%d/hm=%H:%M')
        - to: {topic: nexmark.q10}
