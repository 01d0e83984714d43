# model.py says what each flow must write and keep.
- {name: orders, stream: {topic: $orders}, steps: [{to: {topic: $copies}}]}
- {name: payments, stream: {topic: $payments}}

# The digest depends on every order of the customer's, and on their sequence.
- name: histories
  from: orders
  steps:
    - aggregate: {store: histories, init: "[0, 0]", add: "[acc[0] + 1, (acc[1] * 31 + value.id) % 1000003]"}
    - to: {topic: $histories}

- name: closed
  from: orders
  steps:
    - window: {tumbling: 5s}
    - count: {store: open}
    - suppress: {untilWindowCloses: {}}
    - to: {topic: $closed}

# Its windows are kept for longer than any run, so that the store can be checked at the end.
- name: sales
  from: orders
  steps:
    - groupBy: value.shop
    - window: {tumbling: 10s, grace: 2s, retention: 24h}
    - count: {store: sales}
    - to: {topic: $sales}

# Most payments are written only after the last fault, so the grace is longer than any run.
- name: paid
  from: orders
  steps:
    - selectKey: string(value.id)
    - join: {with: payments, within: 1s, grace: 24h, value: "[left.id, right]"}
    - to: {topic: $paid}
