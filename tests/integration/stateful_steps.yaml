# Every stateful step. stateful_model.py says what each flow must write.
- {name: events, stream: {topic: $events}}
- {name: payments, stream: {topic: $payments}}
- {name: profiles, table: {topic: $profiles}}
- {name: users, table: {topic: $users}}
- {name: settings, table: {topic: $settings}}
- {name: teams, table: {topic: $teams}}
- {name: products, globalTable: {topic: $products}}

- {name: count, from: events, steps: [{count: {}}, {to: {topic: $count}}]}
- name: reduce
  from: events
  steps: [{mapValues: value.amount}, {reduce: {add: acc + value}}, {to: {topic: $reduce}}]
- name: aggregate
  from: events
  steps: [{aggregate: {init: "[]", add: "acc + [value.id]"}}, {to: {topic: $aggregate}}]
- name: fields
  from: events
  steps:
    - groupBy: value.product
    - aggregate:
        fields:
          events: {count: {}}
          total: {sum: value.amount}
          least: {min: value.amount}
          most: {max: value.amount}
          mean: {avg: value.amount}
          first: {first: value.id}
          last: {last: value.id}
          oldest: {minBy: {by: value.id, value: value.amount}}
          newest: {maxBy: {by: value.id, value: value.amount}}
    - to: {topic: $fields}
- name: dedupe
  from: events
  steps: [{dedupe: {id: value.amount, within: 1h}}, {mapValues: value.id}, {to: {topic: $dedupe}}]
- name: to-table
  from: events
  steps: [{mapValues: value.product}, {toTable: {}}, {groupBy: value}, {count: {}}, {to: {topic: $to_table}}]

- name: tumbling
  from: events
  steps: [{groupBy: value.product}, {window: {tumbling: 1m, grace: 5s}}, {count: {}}, {to: {topic: $tumbling}}]
- name: hopping
  from: events
  steps: [{window: {hopping: {size: 1m, advance: 20s}}}, {count: {}}, {to: {topic: $hopping}}]
- name: sliding
  from: events
  steps: [{window: {sliding: 20s}}, {count: {}}, {to: {topic: $sliding}}]
- name: session
  from: events
  steps: [{window: {session: 10s}}, {count: {}}, {to: {topic: $session}}]
- name: closed
  from: events
  steps: [{window: {tumbling: 1m, grace: 3m}}, {count: {}}, {suppress: {untilWindowCloses: {}}}, {to: {topic: $closed}}]
- name: limited
  from: count
  steps: [{suppress: {timeLimit: 3m}}, {to: {topic: $limited}}]

- name: streams-inner
  from: events
  steps:
    - join: {with: payments, within: 5s, grace: 5s, value: "[left.id, right.id]"}
    - to: {topic: $streams_inner}
- name: streams-left
  from: events
  steps:
    - join: {with: payments, type: left, within: 5s, grace: 5s, value: "[left.id, right == null ? -1 : right.id]"}
    - to: {topic: $streams_left}
- name: streams-outer
  from: events
  steps:
    - join:
        with: payments
        type: outer
        within: 5s
        grace: 5s
        value: "[left == null ? -1 : left.id, right == null ? -1 : right.id]"
    - to: {topic: $streams_outer}
- name: stream-table
  from: events
  steps: [{join: {with: profiles, type: left, value: "[left.id, right]"}}, {to: {topic: $stream_table}}]
- name: stream-global
  from: events
  steps: [{join: {with: products, key: value.product, value: "[left.id, right]"}}, {to: {topic: $stream_global}}]

- name: tables-inner
  from: users
  steps: [{join: {with: settings, value: "[left, right]"}}, {to: {topic: $tables_inner}}]
- name: tables-left
  from: users
  steps: [{join: {with: settings, type: left, value: "[left, right]"}}, {to: {topic: $tables_left}}]
- name: tables-outer
  from: users
  steps: [{join: {with: settings, type: outer, value: "[left, right]"}}, {to: {topic: $tables_outer}}]
- name: foreign-inner
  from: users
  steps: [{join: {with: teams, foreignKey: value.team, value: "[left, right]"}}, {to: {topic: $foreign_inner}}]
- name: foreign-left
  from: users
  steps:
    - join: {with: teams, type: left, foreignKey: value.team, value: "[left, right]"}
    - to: {topic: $foreign_left}
- name: regrouped
  from: users
  steps:
    - groupBy: value.team
    - aggregate: {init: "0", add: acc + value.score, subtract: acc - value.score}
    - to: {topic: $regrouped}
