apiVersion: millrace.dev/v1alpha1
kind: StreamApp
metadata: {name: foreign-key-changed-twice, namespace: parity}
spec:
  topology:
    - name: right
      table: {topic: right}
    - name: rows
      stream: {topic: in}
    - name: again
      from: rows
      steps:
        - mapValues: "string(value) + 'x'"
    - name: main
      from: rows
      steps:
        - mapValues: "value == null ? 'none' : value"
        - merge: [again]
        - toTable: {}
        - join: {with: right, foreignKey: "string(value).endsWith('1') ? 'b' : string(value).endsWith('2') ? null : 'a'", value: "(left == null ? '_' : string(left)) + '&' + (right == null ? '_' : string(right))"}
        - to: {topic: out}
