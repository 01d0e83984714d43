# Every kind of state. A flow that has a sink writes the topic of its own name.
- {name: orders, stream: {topic: $orders}}
- {name: payments, stream: {topic: $payments}, steps: [{selectKey: string(value)}]}
- {name: clicks, stream: {topic: $clicks}}
- {name: customers, table: {topic: $customers}}
- {name: regions, table: {topic: $regions}}
- {name: prices, table: {topic: $prices}}
- {name: products, globalTable: {topic: $products}}

# No step here depends on time behind a repartition.
- {name: counted, from: orders, steps: [{groupBy: value.product}, {count: {}}, {to: {topic: $counted}}]}
- name: summed
  from: orders
  steps: [{mapValues: value.n}, {reduce: {add: acc + value}}, {to: {topic: $summed}}]
- name: hopping
  from: clicks
  steps:
    - window: {hopping: {size: 1m, advance: 30s}, retention: 1h}
    - count: {store: {engine: memory}}
    - suppress: {untilWindowCloses: {}}
    - to: {topic: $hopping}
- name: visits
  from: orders
  steps: [{window: {session: 20s, grace: 2m}}, {count: {}}, {to: {topic: $visits}}]
- name: labelled
  from: orders
  steps: [{join: {with: products, key: value.product, value: "[left.n, right]"}}, {to: {topic: $labelled}}]
- name: regrouped
  from: customers
  steps:
    - groupBy: value.region
    - aggregate: {fields: {customers: {count: {}}, credit: {sum: value.credit}}}
    - to: {topic: $regrouped}
- name: located
  from: customers
  steps:
    - join: {with: regions, type: left, foreignKey: value.region, value: "[left.credit, right]"}
    - to: {topic: $located}

# These do, and wait for a watermark, which the release 5efd92f did not have.
- name: tumbling
  from: orders
  steps:
    - groupBy: value.product
    - window: {tumbling: 1m, grace: 2m}
    - aggregate: {fields: {orders: {count: {}}, total: {sum: value.n}, mean: {avg: value.n}}}
    - suppress: {untilWindowCloses: {}}
    - to: {topic: $tumbling}
- name: pages
  from: clicks
  steps:
    - groupBy: value
    - window: {tumbling: 1m, grace: 2m, retention: 1h}
    - count: {}
    - to: {topic: $pages}
- name: sessions
  from: orders
  steps:
    - groupBy: value.product
    - window: {session: 11s, grace: 2m}
    - count: {}
    - suppress: {untilWindowCloses: {}}
    - to: {topic: $sessions}
- name: paid
  from: orders
  steps:
    - selectKey: string(value.n)
    - join: {with: payments, type: left, within: 1m, grace: 2m, value: "[left.n, right]"}
    - to: {topic: $paid}
- name: unique
  from: orders
  steps:
    - map: {key: string(value.n % 120), value: value.n % 120}
    - dedupe: {id: value, within: 9d}
    - to: {topic: $unique}

# The release gets these right only while the input is sparse.
- name: sliding
  from: orders
  steps: [{groupBy: value.product}, {window: {sliding: 21s, grace: 2m}}, {count: {}}, {to: {topic: $sliding}}]
- name: limited
  from: orders
  steps:
    - groupBy: string(value.n / 20)
    - count: {}
    - suppress: {timeLimit: 3m}
    - to: {topic: $limited}
- name: priced
  from: orders
  steps:
    - selectKey: value.product
    - join: {with: prices, type: left, value: "[left.n, right]"}
    - to: {topic: $priced}
- name: served
  from: customers
  steps:
    - join: {with: regions, foreignKey: value.region, value: "[left.credit, right]"}
    - to: {topic: $served}
