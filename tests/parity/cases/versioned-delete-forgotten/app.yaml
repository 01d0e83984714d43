apiVersion: millrace.dev/v1alpha1
kind: StreamApp
metadata: {name: versioned-delete-forgotten, namespace: parity}
spec:
  topology:
    - name: other
      table: {topic: other}
    - name: main
      table: {topic: in, store: {name: rows, history: 100ms}}
      steps:
        - join: {with: other, type: left, value: left}
        - to: {topic: out}
