# Local item suggestion: who in Oregon, Idaho or California sells in category 10, and in which auctions. An auction may
# come before its seller does.
apiVersion: millrace.dev/v1alpha1
kind: StreamApp
metadata: {name: nexmark-q3}
spec:
  kafka: {bootstrapServers: "kafka:9092"}
  topology:
    - name: locals
      table: {topic: nexmark.persons, timestamp: value.dateTime}
      steps:
        - filter: value.state in ['OR', 'ID', 'CA']
    - name: suggestions
      table: {topic: nexmark.auctions, timestamp: value.dateTime}
      steps:
        - filter: value.category == 10
        - join:
            with: locals
            foreignKey: value.seller
            value: "{'name': right.name, 'city': right.city, 'state': right.state, 'auction': left.id}"
        - to: {topic: nexmark.q3}
