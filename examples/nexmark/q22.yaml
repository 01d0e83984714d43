# URL directories: the first three folders in each bid's URL.
apiVersion: millrace.dev/v1alpha1
kind: StreamApp
metadata: {name: nexmark-q22}
spec:
  kafka: {bootstrapServers: "kafka:9092"}
  topology:
    - name: directories
      stream: {topic: nexmark.bids, timestamp: value.dateTime}
      steps:
        - set:
            dir1: value.url.split('/')[3]
            dir2: value.url.split('/')[4]
            dir3: value.url.split('/')[5]
        - remove: [url, dateTime, extra]
        - to: {topic: nexmark.q22}
