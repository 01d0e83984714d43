# Two rules keep the API server from changing what an app means:
# - Every object under `spec` preserves unknown fields. Otherwise a client that does not ask for strict validation
#   would have a misspelt field dropped in silence. The operator reports it in the Valid condition.
# - Expressions are strings, so that 1.0 cannot turn into 1 on its way through JSON.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: streamapps.millrace.dev
spec:
  group: millrace.dev
  scope: Namespaced
  names: {kind: StreamApp, listKind: StreamAppList, plural: streamapps, singular: streamapp}
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
      scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas, labelSelectorPath: .status.selector}
    additionalPrinterColumns:
    - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
    - {name: Workers, type: integer, jsonPath: .status.readyReplicas}
    - {name: Lag, type: integer, jsonPath: .status.lag}
    - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
    - {name: Snapshot, type: date, jsonPath: .status.snapshots.lastTime, priority: 1}
    - {name: Restore-Seconds, type: integer, jsonPath: .status.snapshots.estimatedRestoreSeconds, priority: 1}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        description: A stateful stream processing app on Kafka. `millrace validate` checks one offline.
        type: object
        required: [spec]
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            <<: &object {type: object, x-kubernetes-preserve-unknown-fields: true}
            description: What the app computes, and how it is run.
            x-kubernetes-validations:
            - rule: has(self.topology) || has(self.image)
              message: needs a topology, or the image of an app built on the C++ library
            - rule: >-
                has(self.applicationId) == has(oldSelf.applicationId) &&
                (!has(self.applicationId) || self.applicationId == oldSelf.applicationId)
              fieldPath: .applicationId
              message: is immutable, since it names the app's topics and offsets; create a new StreamApp
            properties:
              applicationId:
                description: >-
                  Names the consumer group and starts the name of every internal topic. By default <namespace>.<name>.
                  Immutable.
                type: string
                maxLength: 180
                pattern: ^[A-Za-z0-9._-]+$
              kafka:
                <<: *object
                description: The Kafka cluster. The namespace's StreamAppPolicy may supply it.
                properties:
                  bootstrapServers: {type: string, description: "Brokers to ask first, as host:port,host:port."}
                  replicationFactor:
                    {type: integer, minimum: 1, maximum: 32, description: Of internal topics. By default the broker's.}
                  topicConfig:
                    <<: *object
                    description: >-
                      Settings for the app's internal topics, such as min.insync.replicas and max.message.bytes, short of
                      those that the guarantees need.
                  config:
                    <<: *object
                    description: librdkafka tuning settings from an allow-list, such as compression.type and linger.ms.
                  tls:
                    <<: *object
                    description: Connects over TLS.
                    properties:
                      secretName: {type: string, description: The Secret that holds the certificates.}
                      caSecretName: {type: string, description: A Secret whose ca.crt is trusted in place of that one's.}
                  sasl:
                    <<: *object
                    description: Authenticates by SASL.
                    properties:
                      mechanism:
                        {type: string, enum: [PLAIN, SCRAM-SHA-256, SCRAM-SHA-512], description: The SASL mechanism.}
                      secretName: {type: string, description: The Secret that holds the credentials.}
              guarantee:
                description: exactlyOnce (the default), or atLeastOnce, whose outputs show sooner and may repeat.
                type: string
                enum: [exactlyOnce, atLeastOnce]
              onError:
                <<: *object
                description: What happens to a record that cannot be decoded, evaluated or produced.
                properties:
                  action:
                    description: fail (the default) stops the app, skip counts the record, deadLetter writes it to `topic`.
                    type: string
                    enum: [fail, skip, deadLetter]
                  topic: {type: string, description: Where dead letters go.}
              image: {type: string, description: An image whose program is built on the C++ library.}
              commitInterval: {type: string, description: "How often workers commit, from 1ms to 1m. By default 100ms."}
              sessionTimeout:
                description: >-
                  How long a worker may be silent before its tasks move, from 1s to 5m and within what the brokers
                  allow. By default 6s.
                type: string
              idleAdvance:
                description: >-
                  Lets stream time follow the wall clock on a task that has been caught up and silent this long, so
                  that its last windows close. Off by default.
                type: string
              replicas: {type: integer, minimum: 0, maximum: 1000, default: 1, description: The number of workers.}
              threads: {type: integer, minimum: 1, maximum: 64, description: Stream threads per worker. By default 1.}
              standby:
                <<: *object
                description: Copies of each task's state on other workers, which make a failover quick.
                properties:
                  minReplicas: {type: integer, minimum: 0, maximum: 8, description: Copies that are kept. By default 0.}
                  maxReplicas:
                    {type: integer, minimum: 0, maximum: 8, description: The most that recoveryTarget may call for.}
              suspend: {type: boolean, description: Stops all workers. Topics and offsets stay.}
              resources:
                <<: *object
                description: Of each worker. A worker sizes its caches and buffers from the memory limit.
                properties:
                  requests:
                    <<: *object
                    description: What the scheduler reserves.
                    properties: &amounts
                      cpu: {x-kubernetes-preserve-unknown-fields: true, description: "Cores, such as 500m or 2."}
                      memory: {x-kubernetes-int-or-string: true, description: "Bytes, such as 256Mi."}
                      ephemeral-storage: {x-kubernetes-int-or-string: true, description: "Bytes, such as 10Gi."}
                  limits: {<<: *object, description: What a worker may use at most., properties: *amounts}
              storage:
                <<: *object
                description: Where each worker keeps its state. The changelogs in Kafka can always rebuild it.
                properties:
                  size: {x-kubernetes-int-or-string: true, description: By default 10Gi.}
                  persistent:
                    description: A volume claim in place of an emptyDir. By default true only with a storageClassName.
                    type: boolean
                  storageClassName: {type: string, description: Of the volume claim. By default the cluster's.}
              podTemplate:
                <<: *object
                description: The parts of the workers' pods that an app may set. Any other field is refused.
                properties:
                  metadata:
                    <<: *object
                    description: Keys under millrace.dev/ belong to the operator.
                    properties:
                      labels: {type: object, additionalProperties: {type: string}, description: Added to each pod.}
                      annotations: {type: object, additionalProperties: {type: string}, description: Added to each pod.}
                  spec:
                    <<: *object
                    description: Each field means what it does in a pod.
                    properties:
                      nodeSelector:
                        {type: object, additionalProperties: {type: string}, description: Labels that a node must have.}
                      tolerations: {type: array, items: *object, description: Taints that workers put up with.}
                      affinity: {<<: *object, description: Nodes and pods to be near or away from.}
                      topologySpreadConstraints: {type: array, items: *object, description: How workers spread.}
                      priorityClassName: {type: string, description: The workers' priority class.}
                      serviceAccountName: {type: string, description: The workers' account. Its token is not mounted.}
                      imagePullSecrets: {type: array, items: *object, description: Secrets for pulling the image.}
                      terminationGracePeriodSeconds:
                        {type: integer, minimum: 0, maximum: 86400, description: How long a worker has to drain.}
              autoscaling:
                <<: *object
                description: Lets the operator choose the number of workers, by rate and lag.
                properties:
                  minReplicas: {type: integer, minimum: 0, maximum: 1000, description: The fewest workers.}
                  maxReplicas: {type: integer, minimum: 1, maximum: 1000, description: The most workers.}
                  targetUtilization: {type: integer, minimum: 1, maximum: 100, description: "Busy time, in per cent."}
                  catchUpTime: {type: string, description: How soon a backlog should be gone.}
                  scaleInAfter: {type: string, description: How long fewer workers must have been enough. By default 5m.}
                  sleepAfter:
                    description: With minReplicas 0, how long the inputs must have been silent. By default 5m.
                    type: string
                  recommendOnly: {type: boolean, description: "Says what it would do, and runs `replicas` workers."}
              reprocess:
                <<: *object
                description: Stops the workers, empties the app's state, and reads the inputs again. Once for each new id.
                required: [id]
                properties:
                  id: {type: string, maxLength: 63, description: Any name that differs from the last one.}
                  from: {type: string, description: "earliest (the default), or a time such as 2026-03-01T00:00:00Z."}
              recoveryTarget:
                description: How long a restore may take. The operator asks for snapshots and standbys to stay within it.
                type: string
              snapshots:
                <<: *object
                description: Snapshots of state in an object store, so that a restore replays only a tail.
                properties:
                  url: {type: string, description: "Where snapshots go, as s3://bucket/prefix. The operator refuses file://."}
                  endpoint: {type: string, description: The address of an S3-compatible store.}
                  secretName:
                    description: A Secret with AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and, for a private CA, ca.crt.
                    type: string
                  keep: {type: integer, minimum: 1, maximum: 1000, description: Snapshots kept per task; 3 by default.}
                  region: {type: string, description: The bucket's region; us-east-1 by default.}
                  instanceMetadata: {type: boolean, description: Take credentials from the node's metadata service.}
                  interval: {type: string, description: The age at which changed state gets a new snapshot; 10m by default.}
                  bandwidth:
                    description: Bytes a second that one worker may upload; 32Mi by default.
                    x-kubernetes-int-or-string: true
              schemaRegistry:
                <<: *object
                description: The schema registry, for the avro format.
                properties:
                  url: {type: string, description: "Of Confluent's REST API, as http://host:port or https://host/path."}
                  secretName:
                    description: A Secret with any of username and password, ca.crt, and tls.crt and tls.key.
                    type: string
              deletionPolicy:
                description: >-
                  Retain (the default) keeps topics and offsets when the StreamApp is deleted. Delete removes its
                  internal topics, offsets and snapshots.
                type: string
                enum: [Retain, Delete]
              topology:
                description: >-
                  Named flows. Each starts with one of stream, table, globalTable and from, and goes through its steps.
                  Expressions are CEL, over key, value, timestamp, headers, and after a window, window.start and
                  window.end. Durations read 250ms, 30s, 5m, 1h30m or 7d.
                type: array
                minItems: 1
                maxItems: 200
                items:
                  <<: *object
                  required: [name]
                  properties:
                    name: {type: string, description: Stands for the result of the flow's last step. Names its stores.}
                    stream:
                      <<: *object
                      description: Reads topics as a stream of events.
                      required: [topic]
                      properties: &source
                        topic: {x-kubernetes-preserve-unknown-fields: true, description: "A name, or a list of names."}
                        key:
                          description: The format of keys. By default string.
                          type: string
                          enum: &formats [string, json, long, int, double, bytes, avro]
                        value: {type: string, enum: *formats, description: The format of values. By default json.}
                        keySchema:
                          description: >-
                            The Avro schema that the producer writes keys with, as JSON text. Needed if they reach a
                            store or a repartition topic.
                          type: string
                        valueSchema:
                          description: The Avro schema to read values as, as JSON text. By default each record's own.
                          type: string
                        timestamp:
                          <<: &expression {type: string, nullable: true}
                          description: An expression for the event time. By default the record's own timestamp.
                        timestampUnit:
                          description: Of an event time that is a number. By default millis.
                          type: string
                          enum: [seconds, millis, micros, nanos]
                        timeZone: {type: string, description: "Of an event time with no zone, such as Europe/Paris."}
                        maxFuture: {type: string, description: How far ahead an event time may be. By default 1h.}
                        startFrom:
                          description: Where a partition with no committed offset starts. By default earliest.
                          type: string
                          enum: [earliest, latest]
                    table:
                      <<: *object
                      description: Reads a topic as the latest value of each key.
                      required: [topic]
                      properties: &tableSource
                        <<: *source
                        store: &store
                          description: The store's name, or a map of the fields below.
                          x-kubernetes-preserve-unknown-fields: true
                          properties:
                            name: {type: string, description: By default it comes from the flow and the step.}
                            key:
                              description: The format of stored keys.
                              type: string
                              enum: &storeFormats [string, json, long, int, double, bytes]
                            value: {type: string, enum: *storeFormats, description: The format of stored values.}
                            engine: {type: string, enum: [rocksdb, memory], description: By default rocksdb.}
                            changelog: {type: boolean, description: "If false, state is lost when its task moves."}
                    globalTable:
                      <<: *object
                      description: Reads a topic as a table of which every worker has a whole copy.
                      required: [topic]
                      properties: *tableSource
                    from: {type: string, description: Continues another flow or a branch.}
                    steps:
                      description: Applied in order. Each item is one step, and may have a name beside it.
                      type: array
                      maxItems: 200
                      items:
                        <<: *object
                        x-kubernetes-validations:
                        - rule: >-
                            [has(self.filter), has(self.mapValues), has(self.selectKey), has(self.peek), has(self.set),
                            has(self.map), has(self.flatMapValues), has(self.flatMap), has(self.branch), has(self.merge),
                            has(self.repartition), has(self.toStream), has(self.toTable), has(self.groupBy),
                            has(self.groupByKey), has(self.window), has(self.count), has(self.reduce),
                            has(self.aggregate), has(self.suppress), has(self.join), has(self.dedupe),
                            has(self.process), has(self.to)].exists_one(given, given)
                          message: >-
                            a step is exactly one of filter, mapValues, selectKey, peek, set, map, flatMapValues, flatMap,
                            branch, merge, repartition, toStream, toTable, groupBy, groupByKey, window, count, reduce,
                            aggregate, suppress, join, dedupe, process and to; write {} for an empty argument
                        properties:
                          <<: &steps
                            name: {type: string, description: "Names the step in errors, and its stores and topics."}
                            filter: {<<: *expression, description: Keeps the records for which this expression is true.}
                            mapValues: {<<: *expression, description: Replaces the value by this expression.}
                            selectKey: {<<: *expression, description: Replaces the key by this expression.}
                            peek: {<<: *expression, description: Logs this expression and passes the record on.}
                            set:
                              description: Sets these fields of the value, each to an expression, and keeps the others.
                              type: object
                              additionalProperties: *expression
                            map:
                              <<: *object
                              description: Replaces parts of the record. Each expression sees the record as it arrived.
                              properties:
                                key: {<<: *expression, description: The new key.}
                                value: {<<: *expression, description: The new value.}
                                headers: {<<: *expression, description: A map that replaces the headers.}
                                timestamp: {<<: *expression, description: The new event time.}
                            flatMapValues:
                              {<<: *expression, description: Makes a record of each element of this expression's list.}
                            flatMap:
                              <<: *object
                              description: Makes a record of each element of a list.
                              properties:
                                each: {<<: *expression, description: Gives the list.}
                                key: {<<: *expression, description: "The new key, over `item`. By default it stays."}
                                value: {<<: *expression, description: "The new value, over `item`. By default `item`."}
                            merge:
                              description: The names of flows whose records join this stream.
                              type: array
                              items: {type: string}
                            repartition:
                              <<: *object
                              description: Sends the stream through an internal topic, by key.
                              properties:
                                partitions: {type: integer, minimum: 1, description: By default as many as the input.}
                            toStream: {<<: *object, description: Turns a table into its stream of updates.}
                            toTable:
                              <<: *object
                              description: Turns a stream into the latest value of each key.
                              properties: {store: *store}
                            groupBy: {<<: *expression, description: "Groups by this expression, for an aggregation."}
                            groupByKey: {<<: *object, description: Groups by the key. Implied before an aggregation.}
                            window:
                              <<: *object
                              description: Makes the next aggregation one per window of event time.
                              properties:
                                tumbling: {type: string, description: The size of windows that do not overlap.}
                                hopping:
                                  <<: *object
                                  description: Windows that overlap.
                                  properties:
                                    size: {type: string, description: The length of a window.}
                                    advance: {type: string, description: The time between the starts of two windows.}
                                sliding: {type: string, description: The most that two records of one window lie apart.}
                                session: {type: string, description: The gap that ends a session.}
                                grace:
                                  description: How long after its end a window takes records. By default 0.
                                  x-kubernetes-int-or-string: true
                                retention: {type: string, description: "How long windows are kept, for queries."}
                                late:
                                  <<: *object
                                  description: Where records go that came after their window closed.
                                  properties: &sink
                                    topic: {type: string, description: The topic's name.}
                                    key:
                                      description: >-
                                        The format of keys. By default string. On windowed records, windowed writes
                                        Kafka Streams' binary windowed key.
                                      type: string
                                      enum: [string, json, long, int, double, bytes, avro, windowed]
                                    value: {type: string, enum: *formats, description: "Of values. By default json."}
                                    keySchema: &sinkSchema
                                      description: >-
                                        The Avro schema to register and write with, as JSON text. By default the
                                        subject's latest.
                                      type: string
                                    valueSchema: *sinkSchema
                            count:
                              <<: *object
                              description: Counts the records of each group.
                              properties: {store: *store}
                            reduce:
                              <<: *object
                              description: Combines the values of each group, starting from the first.
                              properties:
                                store: *store
                                add: &add {<<: *expression, description: The result so far (acc) with a value added.}
                                subtract: &subtract
                                  {<<: *expression, description: "On a grouped table: acc with an old value taken out."}
                            aggregate:
                              <<: *object
                              description: Computes a result for each group, from `fields` or from `init` and `add`.
                              properties:
                                store: *store
                                init: {<<: *expression, description: The result before any record.}
                                add: *add
                                subtract: *subtract
                                merge: {<<: *expression, description: "Joins two sessions' results, left and right."}
                                fields:
                                  description: The result's fields by name, each with one function. They pass over nulls.
                                  type: object
                                  additionalProperties:
                                    <<: *object
                                    properties:
                                      count:
                                        description: "{} counts records; an expression counts where it is not null."
                                        x-kubernetes-preserve-unknown-fields: true
                                      sum: {<<: *expression, description: The sum of this expression.}
                                      min: {<<: *expression, description: Its least value.}
                                      max: {<<: *expression, description: Its greatest value.}
                                      avg: {<<: *expression, description: Its mean.}
                                      first: {<<: *expression, description: Its value in the earliest record.}
                                      last: {<<: *expression, description: Its value in the latest record.}
                                      minBy:
                                        <<: *object
                                        description: "`value` in the record with the least `by`."
                                        properties: &by
                                          by: {<<: *expression, description: What records are compared by.}
                                          value: {<<: *expression, description: What is kept.}
                                      maxBy:
                                        <<: *object
                                        description: "`value` in the record with the greatest `by`."
                                        properties: *by
                            suppress:
                              <<: *object
                              description: Holds back a table's updates.
                              properties:
                                untilWindowCloses: {<<: *object, description: Sends only each window's final result.}
                                timeLimit:
                                  description: Sends a key's latest update once this much stream time has passed.
                                  x-kubernetes-int-or-string: true
                            join:
                              <<: *object
                              description: Joins with another stream, table or global table.
                              properties:
                                with: {type: string, description: The other flow.}
                                type: {type: string, enum: [inner, left, outer], description: By default inner.}
                                value: {<<: *expression, description: "The result, over key, left and right."}
                                store: *store
                                within:
                                  description: "Two streams: how far apart records may be; a duration, or these fields."
                                  x-kubernetes-preserve-unknown-fields: true
                                  properties:
                                    before:
                                      description: How much earlier the other flow's record may be.
                                      x-kubernetes-int-or-string: true
                                    after:
                                      description: How much later it may be.
                                      x-kubernetes-int-or-string: true
                                grace:
                                  description: "Two streams: how long late records are waited for. By default 0."
                                  x-kubernetes-int-or-string: true
                                key: {<<: *expression, description: "A global table: the key to look up."}
                                foreignKey: {<<: *expression, description: "Two tables: the other table's key."}
                            dedupe:
                              <<: *object
                              description: Per key, drops a record whose id was let through within a time.
                              properties:
                                store: *store
                                id: {<<: *expression, description: What makes two records the same.}
                                within: {type: string, description: How long an id is remembered.}
                            process:
                              <<: *object
                              description: Runs a C++ processor that spec.image registers.
                              properties:
                                name: {type: string, description: The name that it is registered under.}
                                stores: {type: array, items: {type: string}, description: The stores that it uses.}
                                config: {<<: *object, description: Handed to the processor.}
                            to:
                              <<: *object
                              description: Writes to a topic. A table is written as its stream of updates.
                              properties: *sink
                          branch:
                            description: Sends each record to the first branch that matches. Each becomes a flow.
                            type: array
                            items:
                              <<: *object
                              properties:
                                name: {type: string, description: The name of the new flow.}
                                when: {<<: *expression, description: The condition. The last branch needs none.}
                                steps:
                                  description: As the steps of a flow.
                                  type: array
                                  items:
                                    <<: *object
                                    properties:
                                      <<: *steps
                                      # A schema cannot refer to itself, so the operator alone checks deeper branches.
                                      branch: {type: array, items: *object, description: As in the steps of a flow.}
          status:
            description: What the operator last saw.
            type: object
            properties:
              observedGeneration: {type: integer, format: int64, description: The generation that this describes.}
              applicationId: {type: string, description: The application id in use.}
              version: {type: string, description: Of the manifest that workers should run.}
              replicas: {type: integer, description: Worker pods that exist.}
              readyReplicas: {type: integer, description: Worker pods that are ready.}
              selector: {type: string, description: The label selector of the workers' pods.}
              lag: {type: integer, format: int64, description: Records that wait to be processed.}
              tasks:
                description: A task is one partition of one sub-topology.
                type: object
                properties:
                  total: {type: integer, description: Tasks that the app has.}
                  active: {type: integer, description: Tasks that are running.}
                  standby: {type: integer, description: Standby copies.}
              dropped:
                description: Records that steps dropped, for at most 20 causes, with late and null_key first.
                type: array
                maxItems: 20
                x-kubernetes-list-type: atomic
                items:
                  type: object
                  properties:
                    flow: {type: string, description: The flow that has the step.}
                    step: {type: string, description: "The step's name, or else its kind."}
                    reason: {type: string, description: "late, null_key, null_value, skipped, dead_letter or duplicate."}
                    records: {type: integer, format: int64, description: Since each task started on its worker.}
                    updateTime: {type: string, format: date-time, description: When `records` last changed.}
              snapshots:
                description: As the workers last told it.
                type: object
                properties:
                  lastTime: {type: string, format: date-time, description: When a task last had a snapshot taken.}
                  bytes: {type: integer, format: int64, description: "Of each task's last snapshot, added up."}
                  estimatedRestoreSeconds:
                    description: For the worker with the most state, should it lose its disk now.
                    type: integer
                    format: int64
              scaling: {<<: *object, description: "The number of workers and standbys, and why."}
              rollout: {<<: *object, description: How far a change has come.}
              tenancy: {<<: *object, description: The policy that applies to the app.}
              restoreNote: {type: string, description: "What a task's restore passed over, and why."}
              conditions:
                description: Valid, Progressing, Ready and, with spec.snapshots, SnapshotsHealthy.
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [type]
                items:
                  type: object
                  required: [type, status]
                  properties:
                    type: {type: string, description: The condition's name.}
                    status: {type: string, enum: ["True", "False", Unknown], description: Whether it holds.}
                    reason: {type: string, description: "Why, in one word."}
                    message: {type: string, description: "Why, and what to do."}
                    lastTransitionTime: {type: string, format: date-time, description: When `status` last changed.}
                    observedGeneration: {type: integer, format: int64, description: The generation that this describes.}
