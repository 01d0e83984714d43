# Selection: the bids on every 123rd auction.
apiVersion: millrace.dev/v1alpha1
kind: StreamApp
metadata: {name: nexmark-q2}
spec:
  kafka: {bootstrapServers: "kafka:9092"}
  topology:
    - name: selected
      stream: {topic: nexmark.bids, timestamp: value.dateTime}
      steps:
        - filter: value.auction % 123 == 0
        - mapValues: "{'auction': value.auction, 'price': value.price}"
        - to: {topic: nexmark.q2}
