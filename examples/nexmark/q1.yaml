# Currency conversion: each bid's price in euros.
apiVersion: millrace.dev/v1alpha1
kind: StreamApp
metadata: {name: nexmark-q1}
spec:
  kafka: {bootstrapServers: "kafka:9092"}
  topology:
    - name: euros
      stream: {topic: nexmark.bids, timestamp: value.dateTime}
      steps:
        - remove: [channel, url]
        - set: {price: "decimal('0.908') * value.price"}
        - to: {topic: nexmark.q1}
