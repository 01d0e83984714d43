apiVersion: millrace.dev/v1alpha1
kind: StreamApp
metadata: {name: join-at-retention, namespace: parity}
spec:
  topology:
    - name: other
      stream: {topic: right}
    - name: main
      stream: {topic: in}
      steps:
        - join: {with: other, within: {before: 5ms, after: 0ms}, value: "(left == null ? '_' : string(left)) + '&' + (right == null ? '_' : string(right))"}
        - to: {topic: out}
