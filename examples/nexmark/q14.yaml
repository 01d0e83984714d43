# Calculation: bids of 1 to 50 million euros, with their time of day and how often `c` is in their text.
apiVersion: millrace.dev/v1alpha1
kind: StreamApp
metadata: {name: nexmark-q14}
spec:
  kafka: {bootstrapServers: "kafka:9092"}
  topology:
    - name: calculated
      stream: {topic: nexmark.bids, timestamp: value.dateTime}
      steps:
        - set: {price: "decimal('0.908') * value.price", hour: "timestamp(timestamp / 1000).getHours()"}
        - filter: value.price > 1000000 && value.price < 50000000
        - set:
            timeOfDay: >-
              value.hour >= 8 && value.hour <= 18 ? 'dayTime'
              : value.hour <= 6 || value.hour >= 20 ? 'nightTime'
              : 'otherTime'
            cs: size(value.extra.split('c')) - 1
        - remove: [channel, url, hour]
        - to: {topic: nexmark.q14}
