apiVersion: millrace.dev/v1alpha1
kind: StreamApp
metadata: {name: version-outwaited, namespace: parity}
spec:
  topology:
    - name: rows
      table: {topic: rows, store: {name: rows, history: 10ms}}
    - name: main
      stream: {topic: in}
      steps:
        - join: {with: rows, type: left, grace: 2ms, value: "(left == null ? '_' : string(left)) + '&' + (right == null ? '_' : string(right))"}
        - to: {topic: out}
