apiVersion: millrace.dev/v1alpha1
kind: StreamApp
metadata: {name: filtered-session, namespace: parity}
spec:
  topology:
    - name: main
      stream: {topic: in}
      steps:
        - window: {session: 4ms}
        - count: {}
        - filter: "string(value).contains('1')"
        - to: {topic: out}
