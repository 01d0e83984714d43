apiVersion: millrace.dev/v1alpha1
kind: StreamApp
metadata: {name: self-join-deleted, namespace: parity}
spec:
  topology:
    - name: rows
      table: {topic: in}
    - name: joined
      from: rows
      steps:
        - join: {with: rows, value: "(left == null ? '_' : string(left)) + '&' + (right == null ? '_' : string(right))"}
        - to: {topic: out}
