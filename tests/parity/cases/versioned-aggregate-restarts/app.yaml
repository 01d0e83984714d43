apiVersion: millrace.dev/v1alpha1
kind: StreamApp
metadata: {name: versioned-aggregate-restarts, namespace: parity}
spec:
  topology:
    - name: main
      stream: {topic: in}
      steps:
        - aggregate: {store: {name: counts, history: 100ms}, init: "0", add: "acc >= 2 ? null : acc + 1"}
        - to: {topic: out}
