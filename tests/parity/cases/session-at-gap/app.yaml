apiVersion: millrace.dev/v1alpha1
kind: StreamApp
metadata: {name: session-at-gap, namespace: parity}
spec:
  topology:
    - name: main
      stream: {topic: in}
      steps:
        - window: {session: 5ms}
        - count: {}
        - to: {topic: out}
