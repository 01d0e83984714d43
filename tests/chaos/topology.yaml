# model.py says what each flow must write and keep. These flows make one task for each partition, which changes its
# state with every result that it writes.
- {name: orders, stream: {topic: $orders}}
- {name: regions, globalTable: {topic: $regions}}

- name: copies
  from: orders
  steps:
    - join: {with: regions, type: left, key: value.shop, value: "[left.id, right, left.note]"}
    - to: {topic: $copies}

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
