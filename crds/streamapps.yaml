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
            - rule: '!has(self.cloneFrom) || has(oldSelf.cloneFrom)'
              fieldPath: .cloneFrom
              message: only starts a new app; create a new StreamApp, or use reprocess.fromSnapshot
            properties:
              # BEGIN GENERATED spec, from common/api/fields/spec.py by `make generate`
              applicationId:
                description: 'The name of the consumer group, and the prefix of every internal topic.
                  Immutable: it cannot be changed, added or removed once the StreamApp exists. By
                  default `<namespace>.<name>`.'
                type: string
                maxLength: 180
                pattern: ^[A-Za-z0-9._-]+$
              kafka:
                description: The Kafka cluster. The namespace's StreamAppPolicy (docs/platform.md)
                  may supply it.
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  bootstrapServers:
                    description: The brokers to connect to first, as `host:port,host:port`. Required,
                      unless a policy or the command line supplies it.
                    type: string
                  replicationFactor:
                    description: The replication factor of the app's internal topics. By default
                      the broker's.
                    type: integer
                    minimum: 1
                    maximum: 32
                  topicConfig:
                    description: Settings for the app's internal topics (docs/topics.md), such as
                      `min.insync.replicas` and `max.message.bytes`. Settings that the guarantees
                      depend on are refused.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  config:
                    description: librdkafka tuning settings from an allow-list, such as `compression.type`
                      and `linger.ms`.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  dataClient:
                    description: The client (docs/data-client.md) that fetches and produces records.
                      `auto` is the built-in one, unless the brokers are too old for it. By default
                      `auto`.
                    type: string
                    enum: [auto, builtIn, librdkafka]
                  tls:
                    description: 'Connects over TLS (docs/security.md). `tls: {}` trusts the system''s
                      certificate authorities.'
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      secretName:
                        description: Holds the CA certificate to trust and, for mutual TLS, the
                          client's certificate and key.
                        type: string
                      caSecretName:
                        description: Its `ca.crt` is trusted instead of the one in `secretName`.
                        type: string
                  sasl:
                    description: Authenticates with SASL (docs/security.md).
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      mechanism:
                        description: The SASL mechanism.
                        type: string
                        enum: [PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER, AWS_MSK_IAM, GSSAPI]
                      secretName:
                        description: Holds the mechanism's credentials (docs/security.md). Required,
                          unless the workers log in as their service account.
                        type: string
                      oauth:
                        description: Where the tokens of `OAUTHBEARER` come from.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          tokenUrl:
                            description: The identity provider's token endpoint. It gets the `clientId`
                              and `clientSecret` of `secretName`. By default the token of the workers'
                              service account is used.
                            type: string
                          scope:
                            description: The scopes to ask `tokenUrl` for, separated by spaces.
                            type: string
                          audience:
                            description: Whom the token is for. Required without `tokenUrl`.
                            type: string
                          extensions:
                            description: Sent with the token, such as Confluent Cloud's `logicalCluster`
                              and `identityPoolId`.
                            type: object
                            additionalProperties:
                              type: string
                      aws:
                        description: For `AWS_MSK_IAM`, which also turns TLS on.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          region:
                            description: The MSK cluster's region.
                            type: string
                          roleArn:
                            description: A role to assume, with the keys in `secretName` or else
                              with the token of the workers' service account.
                            type: string
                      kerberos:
                        description: For `GSSAPI`.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          serviceName:
                            description: The first part of the brokers' principals. By default `kafka`.
                            type: string
                            maxLength: 63
                          principal:
                            description: The principal to log in as.
                            type: string
                          kdc:
                            description: The key distribution centres of the principal's realm.
                              An app needs this to be scaled to zero. By default those in the Secret's
                              `krb5.conf`, or in DNS.
                            type: string
              guarantee:
                description: The processing guarantee. With `atLeastOnce`, output is visible before
                  the commit, and may be repeated after a failure. By default `exactlyOnce`.
                type: string
                enum: [exactlyOnce, atLeastOnce]
              onError:
                description: What happens to a record that cannot be decoded, evaluated or produced.
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  action:
                    description: '`fail` stops the app and reports the flow, step, topic, partition
                      and offset. `skip` drops the record and counts it. `deadLetter` writes the
                      record''s original bytes to `topic`, with the same details in `error.*` headers.
                      By default `fail`.'
                    type: string
                    enum: [fail, skip, deadLetter]
                  topic:
                    description: 'The dead-letter topic. Required with `deadLetter`, and refused
                      with `skip`. With `action: fail`, it gets the records that `millrace skip`
                      passes over.'
                    type: string
              params:
                description: Values that expressions read (docs/params.md) as `params.NAME`. Each
                  is any JSON value, or `{secretName, key}` for a Secret's key.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              image:
                description: An image whose program is built on the C++ library (docs/library.md).
                  The program provides either the whole topology, or the processors for `process`
                  steps. By default Millrace's own.
                type: string
              commitInterval:
                description: How often workers commit. A longer interval merges more updates to
                  the same key, and delays results. A duration, 1ms to 1m. By default `100ms`.
                type: string
              sessionTimeout:
                description: How long a worker may miss heartbeats before its tasks move to other
                  workers. Brokers refuse a value below their `group.min.session.timeout.ms`, which
                  is 6s by default. A duration, 1s to 5m. By default `6s`.
                type: string
              idleAdvance:
                description: Once a task has caught up and has had no input for this long, its stream
                  time follows the wall clock, so that its last windows close. A duration, at least
                  1ms. By default off.
                type: string
              schemaRegistry:
                description: The schema registry, for the formats `avro` (docs/avro.md), `protobuf`
                  (docs/protobuf.md) and `jsonSchema` (docs/json-schema.md).
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  url:
                    description: The address of a registry that serves Confluent's REST API. It
                      may have a path.
                    type: string
                  secretName:
                    description: 'Holds any of: `username` and `password`; `clientId` and `clientSecret`;
                      `ca.crt`; `tls.crt` and `tls.key`.'
                    type: string
                  oauth:
                    description: Logs in with a bearer token in place of a password.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      tokenUrl:
                        description: The identity provider's token endpoint. It gets the `clientId`
                          and `clientSecret` of `secretName`. By default the token of the workers'
                          service account is used.
                        type: string
                      scope:
                        description: The scopes to ask `tokenUrl` for, separated by spaces.
                        type: string
                      audience:
                        description: Whom the token is for. Required without `tokenUrl`.
                        type: string
                      extensions:
                        description: Sent with the token, such as Confluent Cloud's `logicalCluster`
                          and `identityPoolId`.
                        type: object
                        additionalProperties:
                          type: string
              replicas:
                description: The number of workers. `kubectl scale` sets it. By default `1`.
                type: integer
                minimum: 0
                maximum: 1000
                default: 1
              threads:
                description: Stream threads per worker. By default `1`.
                type: integer
                minimum: 1
                maximum: 64
              standby:
                description: 'Standby replicas: copies of each task''s state on other workers, which
                  make failover fast.'
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  minReplicas:
                    description: The standby replicas that each task always has. By default `0`.
                    type: integer
                    minimum: 0
                    maximum: 8
                  maxReplicas:
                    description: The operator may add standby replicas, up to this number for each
                      task, to meet `recoveryTarget`. By default `minReplicas`.
                    type: integer
                    minimum: 0
                    maximum: 8
              suspend:
                description: Stops all workers. Topics and offsets are kept. By default `false`.
                type: boolean
              resources:
                description: The compute resources of each worker, as in a Pod. A worker sizes its
                  caches and buffers from the memory limit. By default the operator's (docs/operator.md).
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  requests:
                    description: What the scheduler reserves for a worker. A request may not exceed
                      its limit.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      cpu:
                        description: Cores, such as `500m` or `2`.
                        x-kubernetes-preserve-unknown-fields: true
                      memory:
                        description: Bytes, such as `256Mi`.
                        x-kubernetes-int-or-string: true
                      ephemeral-storage:
                        description: Bytes, such as `10Gi`.
                        x-kubernetes-int-or-string: true
                  limits:
                    description: The most that a worker may use.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      cpu:
                        description: Cores, such as `500m` or `2`.
                        x-kubernetes-preserve-unknown-fields: true
                      memory:
                        description: Bytes, such as `256Mi`.
                        x-kubernetes-int-or-string: true
                      ephemeral-storage:
                        description: Bytes, such as `10Gi`.
                        x-kubernetes-int-or-string: true
              storage:
                description: The volume on which each worker keeps its state. Lost state is restored
                  from the changelogs.
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  size:
                    description: The size of each worker's state volume. By default `10Gi`.
                    x-kubernetes-int-or-string: true
                  persistent:
                    description: Uses a PersistentVolumeClaim instead of an `emptyDir`. By default
                      `true` with `storageClassName`, otherwise `false`.
                    type: boolean
                  storageClassName:
                    description: 'The storage class of the claim. It cannot be combined with `persistent:
                      false`. By default the cluster''s.'
                    type: string
              podTemplate:
                description: The parts of the workers' pods that an app may set. Any other field
                  is refused.
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  metadata:
                    description: Keys under `millrace.dev/` belong to the operator, and are refused.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      labels:
                        description: Labels to add to each pod.
                        type: object
                        additionalProperties:
                          type: string
                      annotations:
                        description: Annotations to add to each pod.
                        type: object
                        additionalProperties:
                          type: string
                  spec:
                    description: Each field means what it does in a Pod.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      nodeSelector:
                        description: Labels that a worker's node must have.
                        type: object
                        additionalProperties:
                          type: string
                      tolerations:
                        description: Taints that workers tolerate.
                        type: array
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      affinity:
                        description: The workers' node affinity, pod affinity and pod anti-affinity.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      topologySpreadConstraints:
                        description: How workers are spread over nodes or zones.
                        type: array
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      priorityClassName:
                        description: The workers' priority class.
                        type: string
                      serviceAccountName:
                        description: The workers' service account. They get no token for the Kubernetes
                          API.
                        type: string
                      imagePullSecrets:
                        description: Secrets for pulling the image.
                        type: array
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      terminationGracePeriodSeconds:
                        description: How long a stopping worker has to hand over its tasks and exit.
                          By default 60.
                        type: integer
                        minimum: 0
                        maximum: 86400
              autoscaling:
                description: The operator chooses the number of workers (docs/scaling.md) from the
                  input rate and the lag, and ignores `replicas`. By default off.
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  minReplicas:
                    description: The fewest workers. With 0, an idle app is scaled to zero until
                      input arrives. By default `1`.
                    type: integer
                    minimum: 0
                    maximum: 1000
                  maxReplicas:
                    description: The most workers.
                    type: integer
                    minimum: 1
                    maximum: 1000
                  targetUtilization:
                    description: The percentage of their time that workers should be busy. By default
                      `70`.
                    type: integer
                    minimum: 1
                    maximum: 100
                  catchUpTime:
                    description: The time within which a backlog should be processed. A duration,
                      at least 1s. By default `2m`.
                    type: string
                  scaleInAfter:
                    description: The operator removes workers once fewer would have been enough
                      for this long. A duration, at least 1s. By default `5m`.
                    type: string
                  sleepAfter:
                    description: 'With `minReplicas: 0`, the app is scaled to zero once no input
                      has arrived for this long. A duration, at least 1s. By default `5m`.'
                    type: string
                  recommendOnly:
                    description: The operator only reports the number of workers that it would choose,
                      and runs `replicas` workers. By default `false`.
                    type: boolean
              recoveryTarget:
                description: How long it may take to recover from the loss of a worker. The operator
                  requests snapshots and adds standby replicas to stay within it. A duration, at
                  least 1s.
                type: string
              snapshots:
                description: Keeps snapshots (docs/snapshots.md) of state in an object store, so
                  that a restore replays only the end of each changelog. By default off.
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  url:
                    description: 'Where snapshots are stored: `s3://bucket/prefix`, `azure://container/prefix`,
                      or `file:///folder` on a volume that all workers share. The operator refuses
                      `file:`.'
                    type: string
                  endpoint:
                    description: The address of an S3-compatible store. With `azure:` it is required,
                      and is the storage account's. By default AWS.
                    type: string
                  region:
                    description: The bucket's region. By default `AWS_REGION`, or else `us-east-1`.
                    type: string
                  secretName:
                    description: 'For the operator: holds the store''s keys (docs/snapshots.md)
                      and, for a private CA, `ca.crt`.'
                    type: string
                  instanceMetadata:
                    description: Takes credentials from the node's metadata service. By default
                      `false`.
                    type: boolean
                  keep:
                    description: How many snapshots are kept for each task, besides those that were
                      requested by name. By default `3`.
                    type: integer
                    minimum: 1
                    maximum: 1000
                  interval:
                    description: A task whose state has changed gets a new snapshot when its last
                      one is this old. The first snapshot is taken within a minute, and unchanged
                      state gets one a day. A duration, at least 1s. By default `10m`.
                    type: string
                  bandwidth:
                    description: The bytes per second that one worker may upload. Downloads are
                      not limited. By default `32Mi`.
                    x-kubernetes-int-or-string: true
              deletionPolicy:
                description: What happens when the StreamApp is deleted. `Retain` keeps its internal
                  topics, offsets and snapshots, and `Delete` removes them. By default `Retain`.
                type: string
                enum: [Retain, Delete]
              reprocess:
                description: For each new `id`, the operator stops the workers, deletes the app's
                  state, and has the input read again.
                type: object
                x-kubernetes-preserve-unknown-fields: true
                required: [id]
                properties:
                  id:
                    description: A name that this app has not used before. The operator remembers
                      the last 16, and ignores a repeat.
                    type: string
                    maxLength: 63
                  from:
                    description: 'Where to start reading: `earliest`, or a record timestamp such
                      as `2026-03-01T00:00:00Z`. By default `earliest`.'
                    type: string
                  fromSnapshot:
                    description: 'In place of `from`: goes back to this savepoint (docs/savepoints.md)
                      of the app, with its state and offsets.'
                    type: string
              cloneFrom:
                description: Starts a new app with the state and offsets of another. It cannot be
                  added once the StreamApp exists.
                type: object
                x-kubernetes-preserve-unknown-fields: true
                required: [snapshot]
                properties:
                  snapshot:
                    description: A savepoint (docs/savepoints.md) of another app in this namespace.
                    type: string
              # END GENERATED spec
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
                      properties: &source
                        topic: {x-kubernetes-preserve-unknown-fields: true, description: "A name, or a list of names."}
                        topicPattern:
                          description: In place of topic, a regular expression. New topics that match are read too.
                          type: string
                        key:
                          description: The format of keys. By default string.
                          type: string
                          enum: &formats [string, json, long, int, double, bytes, avro, jsonSchema, protobuf]
                        value: {type: string, enum: *formats, description: The format of values. By default json.}
                        keySchema:
                          description: >-
                            The schema that the producer writes keys with, as text. Avro and Protobuf keys need it if
                            they reach a store or a repartition topic.
                          type: string
                        valueSchema:
                          description: The schema to read values as, as text. By default each record's own.
                          type: string
                        keySubject: &subject
                          description: The registry's subject, or record or topicRecord. By default from the topic's name.
                          type: string
                        valueSubject: *subject
                        keyMessage: &message {type: string, description: The name of the Protobuf message.}
                        valueMessage: *message
                        envelope:
                          description: Gives the row inside each record of Debezium or Kafka Connect.
                          type: string
                          enum: [debezium, connect]
                        timestamp:
                          <<: &expression {type: string, nullable: true}
                          description: An expression for the event time. By default the record's own timestamp.
                        timestampUnit:
                          description: Of an event time that is a number. By default millis.
                          type: string
                          enum: [seconds, millis, micros, nanos, days]
                        timestampFormat: {type: string, description: A strptime pattern for an event time that is text.}
                        notBefore: {type: string, description: An earlier event time goes to onError. By default 1971-01-01.}
                        timeZone: {type: string, description: "Of an event time with no zone, such as Europe/Paris."}
                        maxFuture: {type: string, description: How far ahead an event time may be. By default 1h.}
                        startFrom:
                          description: Where the app first starts. It is earliest (the default), latest, a time, or a
                            duration before that first start.
                          type: string
                        repartition:
                          description: Reads it through a repartition topic, so that equal keys meet however their
                            producer placed or spelt them. Not for a global table.
                          type: boolean
                    table:
                      <<: *object
                      description: Reads a topic as the latest value of each key.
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
                            renamedFrom: {type: string, description: "Its name in the last version, whose state it keeps."}
                            ttl:
                              description: "A table: a row that has not changed for this long, by event time, is deleted."
                              type: string
                            history:
                              description: "A table: keeps earlier versions this long, for streams that join with it."
                              x-kubernetes-int-or-string: true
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
                            has(self.remove), has(self.setHeaders), has(self.removeHeaders),
                            has(self.map), has(self.flatMapValues), has(self.flatMap), has(self.branch), has(self.merge),
                            has(self.repartition), has(self.toStream), has(self.toTable), has(self.groupBy),
                            has(self.groupByKey), has(self.window), has(self.count), has(self.reduce),
                            has(self.aggregate), has(self.cogroup),
                            has(self.suppress), has(self.join), has(self.dedupe), has(self.sort), has(self.stateful),
                            has(self.call), has(self.process), has(self.to)].exists_one(given, given)
                          message: >-
                            a step is exactly one of filter, mapValues, selectKey, peek, set, remove, setHeaders,
                            removeHeaders, map, flatMapValues, flatMap,
                            branch, merge, repartition, toStream, toTable, groupBy, groupByKey, window, count, reduce,
                            aggregate, cogroup,
                            suppress, join, dedupe, sort, stateful, call, process and to; write {} for an empty argument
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
                            remove: {type: array, items: {type: string}, description: Leaves these fields out of the value.}
                            setHeaders:
                              description: Sets these headers, each to an expression, and keeps the others.
                              type: object
                              additionalProperties: *expression
                            removeHeaders: {type: array, items: {type: string}, description: Leaves these headers out.}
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
                                calendar:
                                  description: One window for each local day, week from Monday, month or year.
                                  type: string
                                  enum: [day, week, month, year]
                                cumulate:
                                  <<: *object
                                  description: Windows that share a start, and grow.
                                  properties:
                                    size: {type: string, description: "The longest: a duration, day, week, month or year."}
                                    step: {type: string, description: The time between the ends of two windows.}
                                offset:
                                  description: Moves the windows' bounds later, or with a minus sign earlier.
                                  x-kubernetes-int-or-string: true
                                timeZone: {type: string, description: The zone whose clock the bounds follow. By default UTC.}
                                grace:
                                  description: How long after its end a window takes records. By default 0.
                                  x-kubernetes-int-or-string: true
                                retention: {type: string, description: "How long windows are kept, for queries."}
                                late:
                                  <<: *object
                                  description: Where records go that came after their window closed.
                                  properties: &sink
                                    topic: {type: string, description: The topic's name.}
                                    topicFrom: {<<: *expression, description: "In place of topic, each record's own."}
                                    topicPrefix: {type: string, description: Goes before the result of topicFrom.}
                                    key:
                                      description: >-
                                        The format of keys. By default string. On windowed records, windowed writes
                                        Kafka Streams' binary windowed key.
                                      type: string
                                      enum: [string, json, long, int, double, bytes, avro, jsonSchema, protobuf, windowed]
                                    value: {type: string, enum: *formats, description: "Of values. By default json."}
                                    keySchema: &sinkSchema
                                      description: >-
                                        The schema to register and write with, as text. By default the subject's latest.
                                      type: string
                                    valueSchema: *sinkSchema
                                    keySubject: *subject
                                    valueSubject: *subject
                                    keyMessage: *message
                                    valueMessage: *message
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
                                      topN:
                                        <<: *object
                                        description: "A list of `value` in the `count` records with the greatest `by`, best first."
                                        properties: &top
                                          <<: *by
                                          count: {type: integer, minimum: 1, maximum: 10000, description: How many are kept.}
                                      bottomN:
                                        <<: *object
                                        description: "A list of `value` in the `count` records with the least `by`, best first."
                                        properties: *top
                                      countDistinct: {<<: *expression, description: How many different values it has.}
                                      approxCountDistinct:
                                        <<: *expression
                                        description: About how many different values it has, in at most 16 KiB.
                                      percentile:
                                        <<: *object
                                        description: A percentile, to three significant digits.
                                        properties:
                                          of: {<<: *expression, description: The number.}
                                          p: {type: number, minimum: 0, maximum: 100, description: 50 gives the median.}
                                      collect:
                                        <<: *object
                                        description: A list of the last values by event time, oldest first.
                                        properties:
                                          value: {<<: *expression, description: What is kept.}
                                          limit: {type: integer, minimum: 1, maximum: 10000, description: How many are kept.}
                                      where: {<<: *expression, description: The field takes only the records for which this holds.}
                            cogroup:
                              <<: *object
                              description: Computes one result for each key from this stream and others.
                              properties:
                                store: *store
                                init: {<<: *expression, description: The result before any record.}
                                add:
                                  description: "By the name of each flow, this one too: acc with one of its values added."
                                  type: object
                                  additionalProperties: *expression
                                merge: {<<: *expression, description: "Joins two sessions' results, left and right."}
                            suppress:
                              <<: *object
                              description: Holds back a table's updates.
                              properties:
                                store: *store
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
                                  description: >-
                                    How long a stream waits for late records of another stream, or for late versions of
                                    a table with history. By default 0.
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
                            call:
                              <<: *object
                              description: Asks an HTTP service about each record, and keeps their order.
                              properties:
                                url: {type: string, description: "Fixed, but for {expression} parts in its path and query."}
                                method:
                                  type: string
                                  enum: [GET, POST, PUT, PATCH, DELETE]
                                  description: By default GET, or POST with a body.
                                body: {<<: *expression, description: Sent as JSON.}
                                headers:
                                  description: The request's headers, each an expression.
                                  type: object
                                  additionalProperties: *expression
                                secretName: {type: string, description: "Holds a token, a password or certificates."}
                                value: {<<: *expression, description: "The new value; it also sees `response`."}
                                cache: {type: string, description: How long an answer serves for equal requests.}
                                timeout: {type: string, description: For one request. By default 10s.}
                                concurrency:
                                  description: The requests that each worker may have in flight. By default 256.
                                  x-kubernetes-int-or-string: true
                            sort:
                              <<: *object
                              description: Gives a stream in event-time order.
                              properties:
                                store: *store
                                grace: {type: string, description: How long a record waits for earlier ones.}
                                late:
                                  <<: *object
                                  description: Where records go that came later than that.
                                  properties: *sink
                            stateful:
                              <<: *object
                              description: Keeps a state for each key, and sends what follows from its changes.
                              properties:
                                store: *store
                                init: {<<: *expression, description: A new key's state. By default null.}
                                update: {<<: *expression, description: "The new state, or null to delete it."}
                                emit: {<<: *expression, description: A list of values to send. By default the new state.}
                                timeout:
                                  <<: *object
                                  description: Deletes the state of a key that has been silent.
                                  properties:
                                    after: {type: string, description: For how long.}
                                    clock: {type: string, enum: [event, wall], description: By default event.}
                                    emit: {<<: *expression, description: A list of values to send. By default none.}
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
            # BEGIN GENERATED status, from common/api/status.cc by `make generate`
            default:
              observedGeneration: -1
            description: What the operator last saw.
            properties:
              applicationId:
                description: The application id in use.
                type: string
              conditions:
                description: Valid, Progressing and Ready; Reconciling or Stalled while they hold;
                  SnapshotsHealthy with spec.snapshots.
                items:
                  properties:
                    lastTransitionTime:
                      description: When `status` last changed.
                      format: date-time
                      type: string
                    message:
                      description: Why, and what to do.
                      type: string
                    observedGeneration:
                      description: The generation that this describes.
                      format: int64
                      type: integer
                    reason:
                      description: Why, in one word.
                      type: string
                    status:
                      description: Whether it holds.
                      enum: ['True', 'False', Unknown]
                      type: string
                    type:
                      description: The condition's name.
                      type: string
                  required: [type, status]
                  type: object
                type: array
                x-kubernetes-list-map-keys: [type]
                x-kubernetes-list-type: map
              dropped:
                description: Records that steps dropped, for at most 20 causes, with late and
                  null_key first.
                items:
                  properties:
                    flow:
                      description: The flow that has the step.
                      type: string
                    reason:
                      description: late, null_key, null_value, skipped, skipped_on_request, dead_letter
                        or duplicate.
                      type: string
                    records:
                      description: Since each task started on its worker.
                      format: int64
                      type: integer
                    step:
                      description: The step's name, or else its kind.
                      type: string
                    updateTime:
                      description: When `records` last changed.
                      format: date-time
                      type: string
                  type: object
                maxItems: 20
                type: array
                x-kubernetes-list-type: atomic
              lag:
                description: Records that wait to be processed.
                format: int64
                type: integer
              lastSkip:
                description: The last request to skip a record that has ended.
                properties:
                  accepted:
                    description: Whether the app passes over the record.
                    type: boolean
                  message:
                    description: What happens to the record, or why nothing does.
                    type: string
                  request:
                    description: The value of the annotation millrace.dev/skip.
                    type: string
                type: object
              observedGeneration:
                description: The generation that this describes.
                format: int64
                type: integer
              readyReplicas:
                description: Worker pods that are ready.
                type: integer
              replicas:
                description: Worker pods that exist.
                type: integer
              restoreNote:
                description: What a task's restore passed over, and why.
                type: string
              rollout:
                description: How far a change has come.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              scaling:
                description: The number of workers and standbys, and why.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              selector:
                description: The label selector of the workers' pods.
                type: string
              snapshots:
                description: As the workers last told it.
                properties:
                  bytes:
                    description: Of each task's last snapshot, added up.
                    format: int64
                    type: integer
                  estimatedRestoreSeconds:
                    description: For the worker with the most state, should it lose its disk now.
                    format: int64
                    type: integer
                  lastTime:
                    description: When a task last had a snapshot taken.
                    format: date-time
                    type: string
                type: object
              tasks:
                description: A task is one partition of one sub-topology.
                properties:
                  active:
                    description: Tasks that are running.
                    type: integer
                  standby:
                    description: Standby copies.
                    type: integer
                  total:
                    description: Tasks that the app has.
                    type: integer
                type: object
              tenancy:
                description: The policy that applies to the app.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              version:
                description: Of the manifest that workers should run.
                type: string
            type: object
            # END GENERATED status
