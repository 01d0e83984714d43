apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: streamapppolicies.millrace.dev
spec:
  group: millrace.dev
  scope: Cluster
  names: {kind: StreamAppPolicy, listKind: StreamAppPolicyList, plural: streamapppolicies, singular: streamapppolicy}
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: Priority, type: integer, jsonPath: .spec.priority}
    - {name: Max workers, type: integer, jsonPath: .spec.maxWorkers}
    - {name: Enforcement, type: string, jsonPath: .spec.enforcement}
    - {name: Breaches, type: integer, jsonPath: .status.breachCount}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        description: >-
          Defaults and limits for the StreamApps of some namespaces. In any text, {namespace} stands for the app's.
        type: object
        required: [spec]
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            description: Which namespaces it governs, and how.
            type: object
            required: [namespaceSelector]
            properties:
              namespaceSelector:
                description: The namespaces, by their labels. An empty selector selects all.
                type: object
                properties: &selector
                  matchLabels:
                    {type: object, additionalProperties: {type: string}, description: Labels that must be there.}
                  matchExpressions:
                    description: Requirements that must all be met.
                    type: array
                    maxItems: 64
                    items:
                      type: object
                      required: [key, operator]
                      x-kubernetes-validations:
                      - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                        message: In and NotIn need values, and the other operators take none
                      properties:
                        key: {type: string, description: The label.}
                        operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist], description: The test.}
                        values: {type: array, items: {type: string}, description: For In and NotIn.}
              priority:
                description: >-
                  Of the policies that select a namespace, only the highest applies, and among equals the first by name.
                  One in audit mode applies only if no other does.
                type: integer
                format: int32
                default: 0
              enforcement:
                description: With audit, the status lists the apps that break the policy, and none is stopped or moved.
                type: string
                enum: [enforce, audit]
                default: enforce
              defaults:
                description: >-
                  Fields of a StreamApp's spec, for apps that leave them out. Maps are merged key by key. They are checked
                  as part of each app, and give way to what its manifest says.
                type: object
                properties:
                  kafka: &as-in-app
                    {type: object, x-kubernetes-preserve-unknown-fields: true, description: As in a StreamApp.}
                  snapshots: *as-in-app
                  resources: *as-in-app
                  storage: *as-in-app
                  podTemplate: *as-in-app
                  autoscaling: *as-in-app
                  standby: *as-in-app
                  onError: *as-in-app
                  recoveryTarget: &text-as-in-app {type: string, description: As in a StreamApp.}
                  commitInterval: *text-as-in-app
                  sessionTimeout: *text-as-in-app
                  threads: {type: integer, minimum: 1, maximum: 64, description: As in a StreamApp.}
              maxWorkers:
                description: The most workers that the apps of each namespace may have together.
                type: integer
                format: int32
                minimum: 0
              allowed:
                description: What a manifest may name. A list that is left out allows anything, and an empty one nothing.
                type: object
                properties:
                  brokers:
                    <<: &texts {type: array, maxItems: 256, items: {type: string, minLength: 1, maxLength: 1024}}
                    description: Addresses for kafka.bootstrapServers and kafka.sasl.kerberos.kdc, as host:port.
                  topicPrefixes:
                    <<: *texts
                    minItems: 1
                    description: How the names of the topics that an app reads and writes may start.
                  readPrefixes:
                    <<: *texts
                    minItems: 1
                    description: Topics that may only be read. With this set, a topic that no list covers is refused.
                  writePrefixes:
                    <<: *texts
                    minItems: 1
                    description: Topics that may only be written. With this set, a topic that no list covers is refused.
                  applicationIdPrefixes:
                    <<: *texts
                    description: How an applicationId, and so the name of every internal topic, may start.
                  images:
                    <<: *texts
                    description: For spec.image. A final * stands for any rest. An app may always name none.
                  serviceAccounts:
                    <<: *texts
                    description: For podTemplate.spec.serviceAccountName. An app may always name none.
                  priorityClasses:
                    <<: *texts
                    description: For podTemplate.spec.priorityClassName. Unlike the others, it allows none by default.
                  snapshotUrls:
                    <<: *texts
                    description: For snapshots.url, which may be one of these or lie under one.
                  snapshotEndpoints:
                    <<: *texts
                    description: For snapshots.endpoint. The entry `aws` allows an app to name none.
                  schemaRegistries:
                    <<: *texts
                    description: For schemaRegistry.url, which may be one of these or lie under one.
                  tokenUrls:
                    <<: *texts
                    description: For oauth.tokenUrl, which may be one of these or lie under one. By default none.
                  callUrls:
                    <<: *texts
                    description: For the url of a call step, which may be one of these or lie under one. By default none.
                  tokenAudiences:
                    <<: *texts
                    description: For the oauth.audience of a service account's token. By default none.
                  instanceMetadata:
                    description: Whether snapshots may use the node's cloud credentials. By default they may not.
                    type: boolean
              placement:
                description: Where the apps' pods run. An app can narrow this, but not leave it.
                type: object
                properties:
                  nodeSelector:
                    description: Labels that a node must have. An app may add others.
                    type: object
                    maxProperties: 64
                    additionalProperties: {type: string}
                  tolerations:
                    description: Every pod gets these, and an app may tolerate nothing else.
                    type: array
                    maxItems: 64
                    items:
                      type: object
                      x-kubernetes-validations:
                      - rule: (has(self.key) && size(self.key) > 0) || (has(self.operator) && self.operator == 'Exists')
                        message: needs a key, or the operator Exists
                      properties:
                        key: {type: string, description: The taint's key.}
                        operator: {type: string, enum: [Equal, Exists], description: By default Equal.}
                        value: {type: string, description: For Equal.}
                        effect: {type: string, enum: [NoSchedule, PreferNoSchedule, NoExecute], description: By default any.}
                        tolerationSeconds: {type: integer, format: int64, description: For NoExecute.}
                  affinity:
                    description: As in a Pod. A node must satisfy both this and the app's own.
                    type: object
                    properties:
                      nodeAffinity:
                        description: By the nodes' labels.
                        type: object
                        properties:
                          requiredDuringSchedulingIgnoredDuringExecution:
                            description: What a node must satisfy.
                            type: object
                            required: [nodeSelectorTerms]
                            properties:
                              nodeSelectorTerms:
                                description: A node must meet one of these.
                                type: array
                                minItems: 1
                                maxItems: 16
                                items:
                                  type: object
                                  minProperties: 1
                                  properties:
                                    matchExpressions: &as-in-pod
                                      description: As in a Pod.
                                      type: array
                                      minItems: 1
                                      maxItems: 64
                                      items: {type: object, x-kubernetes-preserve-unknown-fields: true}
                                    matchFields: *as-in-pod
                          preferredDuringSchedulingIgnoredDuringExecution: *as-in-pod
                      podAffinity: &by-pods
                        description: By the pods that run there.
                        type: object
                        properties:
                          requiredDuringSchedulingIgnoredDuringExecution: *as-in-pod
                          preferredDuringSchedulingIgnoredDuringExecution: *as-in-pod
                      podAntiAffinity: *by-pods
              networkPolicy:
                description: >-
                  Gives each app a NetworkPolicy that lets only its own pods and the operator reach its workers.
                type: object
                properties:
                  allowFrom:
                    description: Others who may, such as Prometheus; as under `from` in a NetworkPolicy.
                    type: array
                    maxItems: 64
                    items: &peer
                      type: object
                      minProperties: 1
                      properties:
                        namespaceSelector: {type: object, properties: *selector, description: Namespaces, by label.}
                        podSelector: {type: object, properties: *selector, description: Pods, by label.}
                        ipBlock:
                          description: Addresses.
                          type: object
                          required: [cidr]
                          properties:
                            cidr: {type: string, description: The range.}
                            except: {type: array, items: {type: string}, description: Ranges left out of it.}
                  egress:
                    description: >-
                      If set, all that an app's pods may reach beside each other; as in a NetworkPolicy. Include DNS.
                    type: array
                    maxItems: 64
                    items:
                      type: object
                      properties:
                        to: {type: array, maxItems: 64, items: *peer, description: Where to.}
                        ports:
                          description: On which ports.
                          type: array
                          items:
                            type: object
                            properties:
                              port: {x-kubernetes-int-or-string: true, description: A number or a name.}
                              endPort: {type: integer, description: The last of a range.}
                              protocol: {type: string, enum: [TCP, UDP, SCTP], description: By default TCP.}
          status:
            description: What the operator last saw.
            type: object
            properties:
              observedGeneration: {type: integer, format: int64, description: The generation that this describes.}
              apps: {type: integer, description: The apps that were checked against the policy.}
              breachCount: {type: integer, description: How many of them break it.}
              breaches:
                description: The first 100 of those, by namespace and name.
                type: array
                maxItems: 100
                items:
                  type: object
                  properties:
                    namespace: {type: string, description: The app's namespace.}
                    name: {type: string, description: The app's name.}
                    message: {type: string, description: What the policy does not allow.}
