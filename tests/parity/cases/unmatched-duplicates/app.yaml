apiVersion: millrace.dev/v1alpha1
kind: StreamApp
metadata: {name: unmatched-duplicates, namespace: parity}
spec:
  topology:
    - name: flow7
      from: flow4
      steps:
        - flatMapValues: "[value, string(value) + 'y']"
    - name: flow2
      stream: {topic: in1}
      steps:
        - join: {with: flow4, type: inner, within: 10ms, value: "(left == null ? '_' : left.t) + '&' + (right == null ? '_' : string(right))"}
        - join: {with: flow7, type: outer, within: 1ms, grace: 50ms, store: store9, value: "(left == null ? '_' : string(left)) + '&' + (right == null ? '_' : string(right))"}
        - to: {topic: out20}
    - name: flow4
      stream: {topic: in3, value: string}
