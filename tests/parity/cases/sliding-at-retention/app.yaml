apiVersion: millrace.dev/v1alpha1
kind: StreamApp
metadata: {name: sliding-at-retention, namespace: parity}
spec:
  topology:
    - name: main
      stream: {topic: in}
      steps:
        - window: {sliding: 5ms}
        - count: {}
        - to: {topic: out}
