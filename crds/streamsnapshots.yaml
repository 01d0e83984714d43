apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: streamsnapshots.millrace.dev
spec:
  group: millrace.dev
  scope: Namespaced
  names: {kind: StreamSnapshot, listKind: StreamSnapshotList, plural: streamsnapshots, singular: streamsnapshot}
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: App, type: string, jsonPath: .spec.appName}
    - {name: Consistent, type: boolean, jsonPath: .spec.consistent}
    - {name: Phase, type: string, jsonPath: .status.phase}
    - {name: Completed, type: date, jsonPath: .status.completionTime}
    - {name: Message, type: string, jsonPath: .status.message, priority: 1}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        description: A snapshot of each task of a StreamApp, which retention leaves alone until this is deleted.
        type: object
        required: [spec]
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            description: What to take a snapshot of.
            type: object
            required: [appName]
            x-kubernetes-validations:
            - rule: (has(self.consistent) && self.consistent) == (has(oldSelf.consistent) && oldSelf.consistent)
              fieldPath: .consistent
              message: is immutable; create a new StreamSnapshot
            properties:
              appName:
                description: A StreamApp in this namespace that has spec.snapshots. Immutable.
                type: string
                maxLength: 52
                pattern: ^[a-z]([a-z0-9-]*[a-z0-9])?$
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: is immutable; create a new StreamSnapshot
              consistent:
                description: Takes a savepoint, which is one cut through all state and input offsets. An app can go back
                  to it, and a new one can start from it. Immutable.
                type: boolean
          status:
            # BEGIN GENERATED status, from common/api/status.cc by `make generate`
            description: What the operator last saw.
            properties:
              applicationId:
                description: 'Of a savepoint: the id of the app that it was taken of.'
                type: string
              completionTime:
                description: When every task was seen to have one.
                format: date-time
                type: string
              message:
                description: What it waits for, or why it fails.
                type: string
              phase:
                description: Pending, InProgress, Failing (the workers keep trying), Completed,
                  or Lost (it was completed, but is no longer kept).
                type: string
              request:
                description: The name that workers and the snapshots' labels know it by.
                type: string
            type: object
            # END GENERATED status
