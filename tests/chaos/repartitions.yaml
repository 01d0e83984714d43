# The flows that follow topology.yaml's in most runs. A grace of 1s is the least that the input allows.

# Its windows are kept for longer than any run, so that the store can be checked at the end.
- name: sales
  from: orders
  steps:
    - groupBy: value.shop
    - window: {tumbling: 10s, grace: 1s, retention: 24h}
    - count: {store: sales}
    - to: {topic: $sales}
    - suppress: {untilWindowCloses: {}}
    - to: {topic: $totals}

- {name: payments, stream: {topic: $payments}}
- {name: at-once, from: payments, steps: [{filter: value % 4 == 0}]}
- {name: billed, from: orders, steps: [{filter: value.id % 2 == 0}, {map: {key: string(value.id), value: value.id}}]}

- name: prompt
  from: billed
  steps:
    - join: {with: at-once, within: 1s, grace: 1s, value: "[left, right]"}
    - to: {topic: $prompt}

# Half of the payments are written only after the last fault, so this grace is longer than any run.
- name: paid
  from: billed
  steps:
    - join: {with: payments, within: 1s, grace: 24h, value: "[left, right]"}
    - to: {topic: $paid}

- {name: prices, table: {topic: $prices}}
- name: priced
  table: {topic: $carts}
  steps:
    - join: {with: prices, foreignKey: value.item, value: "[left.id, right]"}
    - to: {topic: $priced}
