# Runs and checks the tests that drive programs and servers.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - python-confluent-kafka=2.14.0
  - fastavro=1.12
  - attrs  # This and the next seven are for confluent-kafka's schema registry client and serializers.
  - authlib
  - cachetools
  - googleapis-common-protos
  - httpx
  - jsonschema
  - orjson
  - protobuf
  - python-duckdb=1.5.1
  - pytest=9.1.1
  - pytest-xdist=3.8
  - minio=7.2.20
  - matplotlib-base=3.10
  - pyyaml=6.0.3
  - types-pyyaml
  - mypy=1.20.0
  - ruff=0.16.9
