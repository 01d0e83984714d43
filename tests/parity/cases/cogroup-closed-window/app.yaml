apiVersion: millrace.dev/v1alpha1
kind: StreamApp
metadata: {name: cogroup-closed-window, namespace: parity}
spec:
  topology:
    - name: other
      stream: {topic: other}
    - name: main
      stream: {topic: in}
      steps:
        - window: {tumbling: 10ms}
        - cogroup: {init: "0", add: {main: "acc + (value == null ? 100 : value.n)", other: "acc + (value == null ? 100 : value.n)"}}
        - to: {topic: out}
