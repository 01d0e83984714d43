apiVersion: millrace.dev/v1alpha1
kind: StreamApp
metadata: {name: suppressed-last-millisecond, namespace: parity}
spec:
  topology:
    - name: main
      stream: {topic: in}
      steps:
        - window: {sliding: 5ms}
        - count: {}
        - suppress: {untilWindowCloses: {}}
        - to: {topic: out}
