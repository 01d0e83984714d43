apiVersion: millrace.dev/v1alpha1
kind: StreamApp
metadata: {name: unmatched-within-grace, namespace: parity}
spec:
  topology:
    - name: other
      stream: {topic: right}
    - name: main
      stream: {topic: in}
      steps:
        - join: {with: other, type: left, within: 2ms, grace: 100ms, value: "(left == null ? '_' : string(left)) + '&' + (right == null ? '_' : string(right))"}
        - to: {topic: out}
