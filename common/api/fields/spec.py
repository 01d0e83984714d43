"""Every field of a StreamApp's spec, apart from what is inside `topology`. Run `make generate` after a change.

The table gives the C++ types (spec_types.h), the parser (spec_reader.cc), the CRD and the tables of docs/manifest.md.
model.py says what a row may hold. Messages and the reference list an object's fields in the order of its rows.
"""

from common.api.fields.model import (
    ANY_OBJECT,
    STRING,
    ClientSetting,
    Field,
    Member,
    Object,
    Rule,
    Value,
    boolean,
    byte_count,
    byte_quantity,
    choice,
    duration,
    integer,
    name,
    object_name,
    text,
    text_map,
    url,
    word,
)

MAX_APPLICATION_ID = 180  # Leaves room for the rest of an internal topic's name.
MAX_REPLICAS = 1000
MAX_STANDBYS = 8
MAX_THREADS = 64

# The bounds that C++ also applies to values from elsewhere: flags, the scale subresource and the status.
CONSTANTS = {
    "kMaxApplicationId": MAX_APPLICATION_ID,
    "kMaxReplicas": MAX_REPLICAS,
    "kMaxStandbys": MAX_STANDBYS,
    "kMaxThreads": MAX_THREADS,
}

SECRET = object_name("Secret")
HTTP_URL = url("https://", "http://")
TEXT_MAP = "std::map<std::string, std::string>"
OBJECT_LIST = {"type": "array", "items": ANY_OBJECT}

# Only tuning. Nothing here reads a file, runs a program, loads a plug-in, names an address or weakens delivery. The
# ranges lie within librdkafka's own, and keep a batch's wait well inside a transaction's timeout.
HUNDRED_MEGABYTES = 100_000_000
HOUR = 3_600_000
SWITCH = ("true", "false")
CLIENT_SETTINGS = [
    ClientSetting("batch.num.messages", "producers", bounds=(1, 1_000_000)),
    ClientSetting("batch.size", "producers", bounds=(1, HUNDRED_MEGABYTES)),
    ClientSetting("broker.address.family", "all", choices=("any", "v4", "v6")),
    ClientSetting("check.crcs", "consumers", choices=SWITCH),
    ClientSetting("client.rack", "consumers"),
    ClientSetting("compression.level", "producers", bounds=(-1, 12)),
    ClientSetting("compression.type", "producers", choices=("none", "gzip", "snappy", "lz4", "zstd")),
    ClientSetting("connections.max.idle.ms", "all", bounds=(0, 24 * HOUR)),
    ClientSetting("fetch.max.bytes", "consumers", bounds=(1_000_000, HUNDRED_MEGABYTES)),
    ClientSetting("fetch.min.bytes", "consumers", bounds=(1, HUNDRED_MEGABYTES)),
    ClientSetting("fetch.wait.max.ms", "consumers", bounds=(0, 5000)),
    ClientSetting("linger.ms", "producers", bounds=(0, 1000)),
    ClientSetting("max.partition.fetch.bytes", "consumers", bounds=(1, HUNDRED_MEGABYTES)),
    ClientSetting("message.max.bytes", "producers", bounds=(1000, HUNDRED_MEGABYTES)),
    ClientSetting("reconnect.backoff.max.ms", "all", bounds=(100, HOUR)),
    ClientSetting("socket.connection.setup.timeout.ms", "all", bounds=(1000, HOUR)),
    ClientSetting("socket.keepalive.enable", "all", choices=SWITCH),
    ClientSetting("socket.nagle.disable", "all", choices=SWITCH),
    ClientSetting("socket.receive.buffer.bytes", "all", bounds=(0, HUNDRED_MEGABYTES)),
    ClientSetting("socket.send.buffer.bytes", "all", bounds=(0, HUNDRED_MEGABYTES)),
]

KAFKA_TLS = Object(
    "KafkaTls",
    [
        Field(
            "secretName",
            SECRET,
            "Holds the CA certificate to trust and, for mutual TLS, the client's certificate and key.",
        ),
        Field("caSecretName", SECRET, "Its `ca.crt` is trusted instead of the one in `secretName`."),
    ],
)

OAUTH = Object(
    "OAuth",
    [
        Field(
            "tokenUrl",
            HTTP_URL,
            "The identity provider's token endpoint. It gets the `clientId` and `clientSecret` of `secretName`.",
            unset="the token of the workers' service account is used",
        ),
        Field("scope", text(), "The scopes to ask `tokenUrl` for, separated by spaces."),
        Field("audience", text(), "Whom the token is for. Required without `tokenUrl`."),
        Field(
            "extensions",
            text_map("read_sasl_extensions(reader, {node})"),
            "Sent with the token, such as Confluent Cloud's `logicalCluster` and `identityPoolId`.",
        ),
        Rule("check_oauth"),
    ],
)

AWS_IAM = Object(
    "AwsIam",
    [
        Field(
            "region",
            text("name of a region", "read_aws_region(reader, {node})"),
            "The MSK cluster's region.",
            required="eu-west-1",
        ),
        Field(
            "roleArn",
            text("ARN of a role", "read_role_arn(reader, {node})"),
            "A role to assume, with the keys in `secretName` or else with the token of the workers' service account.",
        ),
    ],
)

KERBEROS = Object(
    "Kerberos",
    [
        Field("serviceName", name(63), "The first part of the brokers' principals.", default="kafka"),
        Field(
            "principal",
            text("`name@REALM`", "read_principal(reader, {node})"),
            "The principal to log in as.",
            required="shop@EXAMPLE.COM",
        ),
        Field(
            "kdc",
            text("`host:port,host:port`", "read_server_list(reader, {node})"),
            "The key distribution centres of the principal's realm. An app needs this to be scaled to zero.",
            unset="those in the Secret's `krb5.conf`, or in DNS",
        ),
    ],
)

KAFKA_SASL = Object(
    "KafkaSasl",
    [
        Field(
            "mechanism",
            word("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM", "GSSAPI"),
            "The SASL mechanism.",
            required="SCRAM-SHA-512",
        ),
        Field(
            "secretName",
            SECRET,
            "Holds [the mechanism's credentials](security.md#secrets). Required, unless the workers log in as their "
            "service account.",
        ),
        Field("oauth", OAUTH, "Where the tokens of `OAUTHBEARER` come from.", optional=True),
        Field("aws", AWS_IAM, "For `AWS_MSK_IAM`, which also turns TLS on.", optional=True),
        Field("kerberos", KERBEROS, "For `GSSAPI`.", optional=True),
        Rule("check_sasl"),
    ],
)

KAFKA = Object(
    "Kafka",
    [
        Field(
            "bootstrapServers",
            text("`host:port,host:port`", "read_server_list(reader, {node})"),
            "The brokers to connect to first, as `host:port,host:port`. Required, unless a policy or the command line "
            "supplies it.",
        ),
        Field(
            "replicationFactor",
            integer(1, 32),
            "The replication factor of the app's internal topics.",
            optional=True,
            unset="the broker's",
        ),
        Field(
            "topicConfig",
            text_map("read_topic_config(reader, {node})", ANY_OBJECT),
            "[Settings for the app's internal topics](topics.md#your-own-settings), such as `min.insync.replicas` and "
            "`max.message.bytes`. Settings that the guarantees depend on are refused.",
        ),
        Field(
            "config",
            Value(accepts="map", schema=ANY_OBJECT),
            "librdkafka tuning settings from [an allow-list](#client-settings), such as `compression.type` and "
            "`linger.ms`.",
        ),
        Member(TEXT_MAP, "producer_config", "The settings of `config` that apply to producers."),
        Member(TEXT_MAP, "consumer_config", "The settings of `config` that apply to consumers. Some are in both."),
        Rule("read_client_settings"),
        Field(
            "dataClient",
            choice("DataClient", "auto", "builtIn", "librdkafka"),
            "[The client](data-client.md) that fetches and produces records. `auto` is the built-in one, unless the "
            "brokers are too old for it.",
            default="auto",
        ),
        Field(
            "tls",
            KAFKA_TLS,
            "Connects over [TLS](security.md). `tls: {}` trusts the system's certificate authorities.",
            optional=True,
        ),
        Field("sasl", KAFKA_SASL, "Authenticates with [SASL](security.md).", optional=True),
    ],
)

ON_ERROR = Object(
    "OnError",
    [
        Field(
            "action",
            choice("ErrorAction", "fail", "skip", "deadLetter"),
            "`fail` stops the app and reports the flow, step, topic, partition and offset. `skip` drops the record and "
            "counts it. `deadLetter` writes the record's original bytes to `topic`, with the same details in `error.*` "
            "headers.",
            default="fail",
        ),
        Field(
            "topic",
            text("name of a topic", read=None),
            "The dead-letter topic. Required with `deadLetter`, and refused with `skip`. With `action: fail`, it gets "
            "the records that `millrace skip` passes over.",
        ),
        Rule("read_dead_letter_topic"),
    ],
)

SCHEMA_REGISTRY = Object(
    "SchemaRegistry",
    [
        Field(
            "url",
            HTTP_URL,
            "The address of a registry that serves Confluent's REST API. It may have a path.",
            required="http://registry:8081",
        ),
        Field(
            "secretName",
            SECRET,
            "Holds any of: `username` and `password`; `clientId` and `clientSecret`; `ca.crt`; `tls.crt` and "
            "`tls.key`.",
        ),
        Field("oauth", OAUTH, "Logs in with a bearer token in place of a password.", optional=True),
        Rule("check_registry_oauth"),
    ],
)

STANDBY = Object(
    "Standby",
    [
        Field("minReplicas", integer(0, MAX_STANDBYS), "The standby replicas that each task always has.", default=0),
        Field(
            "maxReplicas",
            integer(0, MAX_STANDBYS, at_least="minReplicas"),
            "The operator may add standby replicas, up to this number for each task, to meet `recoveryTarget`.",
            unset="`minReplicas`",
        ),
    ],
)

AMOUNTS = Object(
    "Amounts",
    [
        Field(
            "cpu",
            # A number such as 0.5 is neither an integer nor a string.
            text("quantity", "read_cpu_quantity(reader, {node})", {"x-kubernetes-preserve-unknown-fields": True}),
            "Cores, such as `500m` or `2`.",
        ),
        Field("memory", byte_quantity(), "Bytes, such as `256Mi`."),
        Field("ephemeral-storage", byte_quantity(), "Bytes, such as `10Gi`."),
    ],
    kept_in="map",
)

RESOURCES = Object(
    "Resources",
    [
        Field("requests", AMOUNTS, "What the scheduler reserves for a worker. A request may not exceed its limit."),
        Field("limits", AMOUNTS, "The most that a worker may use."),
        Rule("check_requests_within_limits"),
    ],
)

STORAGE = Object(
    "Storage",
    [
        Field("size", byte_quantity(), "The size of each worker's state volume.", default="10Gi"),
        Field(
            "persistent",
            boolean(),
            "Uses a PersistentVolumeClaim instead of an `emptyDir`.",
            derive="has_storage_class",
            unset="`true` with `storageClassName`, otherwise `false`",
        ),
        Field(
            "storageClassName",
            object_name("StorageClass"),
            "The storage class of the claim. It cannot be combined with `persistent: false`.",
            unset="the cluster's",
            read_before="size",
        ),
        Rule("check_storage_class"),
    ],
)

POD_METADATA = Object(
    "PodMetadata",
    [
        Rule("check_annotation_keys"),
        Field("labels", text_map("read_labels(reader, {node})"), "Labels to add to each pod."),
        Field("annotations", text_map("reader.text_map({node})"), "Annotations to add to each pod."),
    ],
    kept_in="parent",
)

# Only what places a pod or names its account: nothing that runs a program, mounts a volume or grants a privilege.
POD_SPEC = Object(
    "PodSpec",
    [
        Field("nodeSelector", text_map("read_labels(reader, {node})"), "Labels that a worker's node must have."),
        Field(
            "tolerations",
            Value(accepts="list", schema=OBJECT_LIST, read="check_tolerations(reader, {node})"),
            "Taints that workers tolerate.",
        ),
        Field(
            "affinity",
            Value(accepts="map", schema=ANY_OBJECT, read="check_affinity(reader, {node})"),
            "The workers' node affinity, pod affinity and pod anti-affinity.",
        ),
        Field(
            "topologySpreadConstraints",
            Value(accepts="list", schema=OBJECT_LIST, read="check_spread_constraints(reader, {node})"),
            "How workers are spread over nodes or zones.",
        ),
        Field("priorityClassName", object_name("PriorityClass"), "The workers' priority class."),
        Field(
            "serviceAccountName",
            object_name("ServiceAccount"),
            "The workers' service account. They get no token for the Kubernetes API.",
        ),
        Field(
            "imagePullSecrets",
            Value(accepts="list", schema=OBJECT_LIST, read="check_pull_secrets(reader, {node})"),
            "Secrets for pulling the image.",
        ),
        Field(
            "terminationGracePeriodSeconds",
            integer(0, 86_400),
            "How long a stopping worker has to hand over its tasks and exit.",
            unset="60",
        ),
        Rule("keep_pod_spec"),
    ],
    kept_in="nothing",
)

POD_TEMPLATE = Object(
    "PodTemplate",
    [
        Field("metadata", POD_METADATA, "Keys under `millrace.dev/` belong to the operator, and are refused."),
        Field("spec", POD_SPEC, "Each field means what it does in a Pod."),
        Member("std::string", "spec_json", "The fields of `spec`, as a JSON object.", default="{}"),
    ],
)

AUTOSCALING = Object(
    "Autoscaling",
    [
        Field(
            "minReplicas",
            integer(0, MAX_REPLICAS),
            "The fewest workers. With 0, an idle app is scaled to zero until input arrives.",
            default=1,
        ),
        Field("maxReplicas", integer(1, MAX_REPLICAS, at_least="minReplicas"), "The most workers.", required="8"),
        Field(
            "targetUtilization",
            integer(1, 100),
            "The percentage of their time that workers should be busy.",
            default=70,
        ),
        Field("catchUpTime", duration("1s"), "The time within which a backlog should be processed.", default="2m"),
        Field(
            "scaleInAfter",
            duration("1s"),
            "The operator removes workers once fewer would have been enough for this long.",
            default="5m",
        ),
        Field(
            "sleepAfter",
            duration("1s"),
            "With `minReplicas: 0`, the app is scaled to zero once no input has arrived for this long.",
            default="5m",
        ),
        Field(
            "recommendOnly",
            boolean(),
            "The operator only reports the number of workers that it would choose, and runs `replicas` workers.",
            default=False,
        ),
    ],
)

SNAPSHOTS = Object(
    "Snapshots",
    [
        Field(
            "url",
            url("s3://", "azure://", "file:///"),
            "Where snapshots are stored: `s3://bucket/prefix`, `azure://container/prefix`, or `file:///folder` on a "
            "volume that all workers share. The operator refuses `file:`.",
            required="s3://bucket/prefix",
        ),
        Field(
            "endpoint",
            HTTP_URL,
            "The address of an S3-compatible store. With `azure:` it is required, and is the storage account's.",
            unset="AWS",
        ),
        Rule("check_azure_endpoint"),
        Field(
            "region",
            object_name("region"),
            "The bucket's region.",
            unset="`AWS_REGION`, or else `us-east-1`",
        ),
        Field(
            "secretName",
            SECRET,
            "For the operator: holds [the store's keys](snapshots.md) and, for a private CA, `ca.crt`.",
            read_before="region",
        ),
        Field("instanceMetadata", boolean(), "Takes credentials from the node's metadata service.", default=False),
        Field(
            "keep",
            integer(1, 1000),
            "How many snapshots are kept for each task, besides those that were requested by name.",
            default=3,
        ),
        Field(
            "interval",
            duration("1s"),
            "A task whose state has changed gets a new snapshot when its last one is this old. The first snapshot is "
            "taken within a minute, and unchanged state gets one a day.",
            default="10m",
        ),
        Field(
            "bandwidth",
            byte_count(),
            "The bytes per second that one worker may upload. Downloads are not limited.",
            default="32Mi",
            member="bandwidth_bytes_per_second",
        ),
    ],
)

REPROCESS = Object(
    "Reprocess",
    [
        Field(
            "id",
            name(63),
            "A name that this app has not used before. The operator remembers the last 16, and ignores a repeat.",
            required="after-the-tax-fix",
        ),
        Field(
            "from",
            Value(accepts="`earliest` or a time", schema=STRING, cpp="Millis", read="read_start_time(reader, {node})"),
            "Where to start reading: `earliest`, or a record timestamp such as `2026-03-01T00:00:00Z`.",
            optional=True,
            unset="`earliest`",
            member="from_ms",
        ),
        Field(
            "fromSnapshot",
            object_name("StreamSnapshot"),
            "In place of `from`: goes back to this [savepoint](savepoints.md) of the app, with its state and offsets.",
        ),
        Rule("check_one_start"),
    ],
    crd={"required": ["id"]},
)

CLONE_FROM = Object(
    "CloneFrom",
    [
        Field(
            "snapshot",
            object_name("StreamSnapshot"),
            "A [savepoint](savepoints.md) of another app in this namespace.",
            required="before-the-upgrade",
        ),
    ],
    crd={"required": ["snapshot"]},
)

SPEC = Object(
    "StreamApp",
    [
        Member("std::string", "file", "The manifest's path, for problems found later. Empty for an API object."),
        Member("std::string", "name", "From `metadata`."),
        Member("std::string", "namespace_name", "From `metadata`.", default="default"),
        Field(
            "applicationId",
            name(MAX_APPLICATION_ID),
            "The name of the consumer group, and the prefix of every internal topic. Immutable: it cannot be changed, "
            "added or removed once the StreamApp exists.",
            derive="default_application_id",
            unset="`<namespace>.<name>`",
            section="processing",
            crd={"pattern": "^[A-Za-z0-9._-]+$"},
        ),
        Rule("check_application_id"),
        Field(
            "kafka",
            KAFKA,
            "The Kafka cluster. The namespace's [StreamAppPolicy](platform.md) may supply it.",
            section="kafka",
        ),
        Rule("require_brokers", option="needs_kafka"),
        Rule("require_topology_or_image", option="needs_topology"),
        Field(
            "guarantee",
            choice("Guarantee", "exactlyOnce", "atLeastOnce"),
            "The processing guarantee. With `atLeastOnce`, output is visible before the commit, and may be repeated "
            "after a failure.",
            default="exactlyOnce",
            section="processing",
        ),
        Field(
            "onError",
            ON_ERROR,
            "What happens to a record that cannot be decoded, evaluated or produced.",
            section="processing",
        ),
        Field(
            "topology",
            # The manifest compiler reads the flows, and their schema is written by hand.
            Value(accepts="list", schema=None, cpp="Node", read="node_if_set({node})"),
            "The [flows](#flows) that the app runs. Required, unless `image` is set.",
            optional=True,
            section="processing",
        ),
        Field(
            "params",
            Value(
                accepts="map",
                schema=ANY_OBJECT,
                cpp="std::map<std::string, Param>",
                read="read_params(reader, {node})",
                always_gives=True,
            ),
            "[Values that expressions read](params.md) as `params.NAME`. Each is any JSON value, or "
            "`{secretName, key}` for a Secret's key.",
            section="processing",
        ),
        Field(
            "image",
            text("name of an image", "read_image(reader, {node})"),
            "An image whose program is built on the [C++ library](library.md). The program provides either the whole "
            "topology, or the processors for `process` steps.",
            unset="Millrace's own",
            section="processing",
            read_before="guarantee",
        ),
        Field(
            "commitInterval",
            duration("1ms", "1m"),
            "How often workers commit. A longer interval merges more updates to the same key, and delays results.",
            default="100ms",
            section="processing",
        ),
        Field(
            "sessionTimeout",
            duration("1s", "5m"),
            "How long a worker may miss heartbeats before its tasks move to other workers. Brokers refuse a value "
            "below their `group.min.session.timeout.ms`, which is 6s by default.",
            default="6s",
            section="processing",
        ),
        Field(
            "idleAdvance",
            duration("1ms"),
            "Once a task has caught up and has had no input for this long, its stream time [follows the wall "
            "clock](#closing-windows-when-input-stops), so that its last windows close.",
            optional=True,
            unset="off",
            section="processing",
        ),
        Field(
            "schemaRegistry",
            SCHEMA_REGISTRY,
            "The schema registry, for the formats [`avro`](avro.md), [`protobuf`](protobuf.md) and "
            "[`jsonSchema`](json-schema.md).",
            optional=True,
            section="kafka",
        ),
        Field(
            "replicas",
            integer(0, MAX_REPLICAS),
            "The number of workers. `kubectl scale` sets it.",
            default=1,
            section="workers",
            crd={"default": 1},  # The scale subresource needs the field to be there.
        ),
        Field("threads", integer(1, MAX_THREADS), "Stream threads per worker.", default=1, section="workers"),
        Field(
            "standby",
            STANDBY,
            "Standby replicas: copies of each task's state on other workers, which make failover fast.",
            section="workers",
        ),
        Field(
            "suspend",
            boolean(),
            "Stops all workers. Topics and offsets are kept.",
            default=False,
            section="workers",
        ),
        Field(
            "resources",
            RESOURCES,
            "The compute resources of each worker, as in a Pod. A worker sizes its caches and buffers from the memory "
            "limit.",
            unset="[the operator's](operator.md#what-an-app-owns)",
            section="workers",
        ),
        Field(
            "storage",
            STORAGE,
            "The volume on which each worker keeps its state. Lost state is restored from the changelogs.",
            section="workers",
        ),
        Field(
            "podTemplate",
            POD_TEMPLATE,
            "The parts of the workers' pods that an app may set. Any other field is refused.",
            section="workers",
        ),
        Field(
            "autoscaling",
            AUTOSCALING,
            "The operator [chooses the number of workers](scaling.md) from the input rate and the lag, and ignores "
            "`replicas`.",
            optional=True,
            unset="off",
            section="autoscaling",
        ),
        Field(
            "recoveryTarget",
            duration("1s"),
            "How long it may take to recover from the loss of a worker. The operator requests snapshots and adds "
            "standby replicas to stay within it.",
            optional=True,
            section="workers",
        ),
        Field(
            "snapshots",
            SNAPSHOTS,
            "Keeps [snapshots](snapshots.md) of state in an object store, so that a restore replays only the end of "
            "each changelog.",
            optional=True,
            unset="off",
            section="snapshots",
        ),
        Field(
            "deletionPolicy",
            choice("DeletionPolicy", "Retain", "Delete"),
            "What happens when the StreamApp is deleted. `Retain` keeps its internal topics, offsets and snapshots, "
            "and `Delete` removes them.",
            default="Retain",
            section="lifecycle",
        ),
        Field(
            "reprocess",
            REPROCESS,
            "For each new `id`, the operator stops the workers, deletes the app's state, and has the input read again.",
            optional=True,
            section="lifecycle",
            read_before="recoveryTarget",
        ),
        Field(
            "cloneFrom",
            CLONE_FROM,
            "Starts a new app with the state and offsets of another. It cannot be added once the StreamApp exists.",
            optional=True,
            section="lifecycle",
        ),
        Rule("check_savepoint_store"),
        Member("Node", "source", "The whole `spec`, as it was written."),
    ],
)
