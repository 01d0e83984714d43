# Channel id: a fixed one for the large channels, and else the one in the bid's URL. Bids with neither are left out.
apiVersion: millrace.dev/v1alpha1
kind: StreamApp
metadata: {name: nexmark-q21}
spec:
  kafka: {bootstrapServers: "kafka:9092"}
  topology:
    - name: channels
      stream: {topic: nexmark.bids, timestamp: value.dateTime}
      steps:
        - set:
            channelId: >-
              coalesce({'apple': '0', 'google': '1', 'facebook': '2', 'baidu': '3'}[?value.channel.lower()],
                       regex.extract(value.url, '(?:&|^)channel_id=([^&]*)'))
        - filter: value.channelId != null
        - remove: [url, dateTime, extra]
        - to: {topic: nexmark.q21}
