apiVersion: millrace.dev/v1alpha1
kind: StreamApp
metadata: {name: versioned-group-keeps-row, namespace: parity}
spec:
  topology:
    - name: main
      table: {topic: in}
      steps:
        - groupBy: key
        - count: {store: {name: counts, history: 5ms}}
        - to: {topic: out}
