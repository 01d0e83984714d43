"""What `millrace validate` accepts, and what it says of the rest."""

import json
import re

import pytest
import yaml

from tests.cli.command import COPY, HEAD, flow, manifest, millrace, save
from tests.harness.paths import ROOT

TABLE = "table: {topic: in}"
OTHERS = """\
  - {name: s, stream: {topic: s}}
  - {name: t, table: {topic: t}}
  - {name: g, globalTable: {topic: g}}
"""


def check_refused(tmp_path, text, line, field, *words):
    """There is exactly one problem, at that place and with those words."""
    path = save(tmp_path, text)
    result = millrace("validate", path)
    assert (result.returncode, result.stdout) == (2, ""), result.stderr
    (message,) = result.stderr.splitlines()
    assert message.startswith(f"{path}:{line}: " if line else f"{path}: "), message
    assert f"{field}: " in message and "; " in message, message
    for word in words:
        assert word in message


@pytest.mark.parametrize(
    ("line", "field", "words"),
    [
        ("replica: 2", "spec.replica", 'did you mean "replicas"?'),
        ("application_id: a", "spec.application_id", 'did you mean "applicationId"?'),
        ("kafka: {}", "spec.kafka", "given twice, first on line 6"),
        ("replicas: -1", "spec.replicas", "from 0 to 1000"),
        ("replicas: 2.5", "spec.replicas", "whole number"),
        ("replicas: 010", "spec.replicas", "no leading zero"),
        ("threads: 99999999999999999999", "spec.threads", "from 1 to 64"),
        ("applicationId: ../etc", "spec.applicationId", "letters, digits"),
        ("applicationId: ..", "spec.applicationId", "only dots"),
        ('applicationId: "a\\nb"', "spec.applicationId", "a\\x0ab"),
        ("guarantee: exactly_once", "spec.guarantee", 'did you mean "exactlyOnce"?'),
        ("onError: skip", "spec.onError", "must be a map of action, topic"),
        ("onError: {action: deadLetter}", "spec.onError.topic", "is required"),
        ("onError: {topic: dlq}", "spec.onError.topic", "action: deadLetter"),
        ("idleAdvance: 30", "spec.idleAdvance", "not a duration"),
        ("commitInterval: 0ms", "spec.commitInterval", "at least 1ms"),
        ("sessionTimeout: 1h", "spec.sessionTimeout", "at most 5m"),
        ('suspend: "true"', "spec.suspend", "without quotes"),
        ("standby: {minReplicas: 2, maxReplicas: 1}", "spec.standby.maxReplicas", "from 2 to 8"),
        ("resources: {limits: {memory: 256MB}}", "spec.resources.limits.memory", "not a quantity"),
        ("resources: {limits: {memory: 256m}}", "spec.resources.limits.memory", "thousandths"),
        ("resources: {requests: {cpu: 2}, limits: {cpu: 500m}}", "spec.resources.requests.cpu", "above its limit"),
        ("storage: {persistent: false, storageClassName: fast}", "spec.storage.storageClassName", "persistent"),
        ("podTemplate: {spec: {hostNetwork: true}}", "spec.podTemplate.spec.hostNetwork", "unknown field"),
        ("podTemplate: {spec: {containers: []}}", "spec.podTemplate.spec.containers", "unknown field"),
        ("podTemplate: {metadata: {labels: {millrace.dev/app: x}}}", "labels.millrace.dev/app", "the operator"),
        ("podTemplate: {metadata: {labels: {team: a b}}}", "labels.team", "not a label's value"),
        ("snapshots: {url: /tmp}", "spec.snapshots.url", "s3://"),
        ("autoscaling: {minReplicas: 3, maxReplicas: 2}", "spec.autoscaling.maxReplicas", "from 3 to"),
    ],
)
def test_bad_setting(tmp_path, line, field, words):
    check_refused(tmp_path, manifest(f"{line}\n{COPY}"), 7, field, words)


@pytest.mark.parametrize(
    ("kafka", "field", "words"),
    [
        ("bootstrapServers: PLAINTEXT://k:9092", "bootstrapServers", "no scheme"),
        ("bootstrapServers: k:99999", "bootstrapServers", "host:port"),
        ("bootstrapServers: [a, b]", "bootstrapServers", "host:port,host:port"),
        ("config: {plugin.library.paths: hunter2}", "plugin.library.paths", "allowed settings"),
        ("config: {ssl.key.location: hunter2}", "ssl.key.location", "allowed settings"),
        ("config: {sasl.kerberos.kinit.cmd: hunter2}", "sasl.kerberos.kinit.cmd", "allowed settings"),
        ("config: {sasl.password: hunter2}", "sasl.password", "allowed settings"),
        ("config: {isolation.level: read_uncommitted}", "isolation.level", "allowed settings"),
        ("config: {acks: 0}", "acks", "allowed settings"),
        ("config: {compression.type: zip}", "compression.type", 'did you mean "gzip"?'),
        ("config: {linger.ms: 60000}", "linger.ms", "from 0 to 1000"),
    ],
)
def test_bad_kafka_setting(tmp_path, kafka, field, words):
    text = re.sub("kafka: .*", f"kafka:\n    {kafka}", manifest(COPY))
    check_refused(tmp_path, text, 7, field, words)
    assert "hunter2" not in millrace("validate", "-", stdin=text).stderr


@pytest.mark.parametrize(
    ("step", "field", "words"),
    [
        ("fliter: value.ok", "steps[0].fliter", 'did you mean "filter"?'),
        ("to:{topic: out}", "to:{topic", "a space after the colon"),
        ('filter: "value.ok', "YAML", "never closed"),
        ("filter: 'value.ok", "YAML", "never closed"),
        ("toStream", "steps[0]", "write `toStream: {}`"),
        ("{name: x}", "steps[0]", "has no step"),
        ("{filter: value.ok, mapValues: value}", "steps[0].mapValues", "second step"),
        ("{count: {}, store: x}", "steps[0].store", "indent it"),
        ("{name: a/b, filter: value.ok}", "steps[0].name", "letters, digits"),
        ("filter: ! value.ok", "filter", "quote it"),
        ("filter: !value.ok", "filter", "quote it"),
        ("filter: !has(value.x)", "filter", "quote it"),
        ("filter: &anchor ! value.ok", "filter", "quote it"),
        ("mapValues: {'a': value.x}", "mapValues", "quote it"),
        ("mapValues: [value.a, value.b]", "mapValues", "quote it"),
        ("mapValues: value.ok ? 1 : 2", "YAML", "quote it"),
        ("mapValues: 'a' + value", "YAML", "quote it"),
        ("mapValues: 'hello'", "mapValues", "quote it twice"),
        ("filter:", "filter", "is empty"),
        ("filter: value.amount >", "filter", "column"),
        ("filter: vaule.ok", "filter", "vaule"),
        ("filter: window.start > 0", "filter", "only after a `window`"),
        ("set: {}", "set", "names no field"),
        ("map: {}", "map", "changes nothing"),
        ("flatMap: {value: item}", "flatMap.each", "is required"),
        ("to: out", "to", "must be a map of topic"),
        ("to: {topci: out}", "to.topci", 'did you mean "topic"?'),
        ("to: {topic: a b}", "to.topic", "letters, digits"),
        ("to: {topic: out, value: jsn}", "to.value", 'did you mean "json"?'),
        ("to: {topic: out, value: avro}", "to.value", "schemaRegistry"),
        ("to: {topic: out, key: windowed}", "to.key", "no window"),
        ("window: {grace: 1m}", "window", "one of: tumbling, hopping, sliding, session"),
        ("window: {tumbling: 1m, session: 1m}", "window.session", "keep one"),
        ("window: {tumbling: 5 minutes}", "window.tumbling", "not a duration"),
        ("window: {tumbling: 0s}", "window.tumbling", "at least 1ms"),
        ("window: {hopping: {size: 1m}}", "hopping.advance", "is required"),
        ("window: {hopping: {size: 1m, advance: 2m}}", "window", "advance"),
        ("window: {tumbling: 1h, retention: 1m}", "window", "retention"),
        ("count: {store: {engine: lmdb}}", "store.engine", "rocksdb, memory"),
        ("reduce: {add: acc + value, subtract: acc}", "reduce.subtract", "only to a grouped table"),
        ("aggregate: {add: acc + value}", "aggregate.init", "is required"),
        ("aggregate: {fields: {a: {count: {}}}, add: acc}", "aggregate.add", "keep one"),
        ("aggregate: {fields: {a: {mean: value}}}", "a.mean", "count, sum, min, max, avg"),
        ("suppress: {timeLimit: 1s}", "suppress", "does not apply to a stream"),
        ("repartition: {partitions: 0}", "partitions", "from 1 to"),
        ("branch: [{name: a}, {name: b}]", "branch[0]", "give it a `when`"),
        ("branch: [{name: main}]", "branch[0].name", "already names a flow"),
        ("merge: [t]", "merge[0]", "only streams merge"),
        ("merge: [main]", "merge[0]", "cycle: main -> main"),
        ("join: {with: tt, value: left}", "join.with", 'did you mean "t"?'),
        ("join: {with: t, value: value}", "join.value", "value"),
        ("join: {with: s, value: left}", "join.within", "is required"),
        ("join: {with: t, value: left, within: 1m}", "join.within", "two streams"),
        ("join: {with: t, value: left, key: value.id}", "join.key", "global table"),
        ("join: {with: t, value: left, foreignKey: value.id}", "join.foreignKey", "two tables"),
        ("join: {with: g, value: left, type: outer}", "join.type", "inner or left"),
        ("process: {name: mine}", "process.name", "spec.image"),
    ],
)
def test_bad_step(tmp_path, step, field, words):
    check_refused(tmp_path, manifest(flow(step) + OTHERS), 11, field, words)


@pytest.mark.parametrize(
    ("source", "steps", "line", "field", "words"),
    [
        ("stream: {}", [], 9, "stream.topic", "is required"),
        ("stream: {topic: []}", [], 9, "stream.topic", "is empty"),
        ("stream: {topic: [a, a]}", [], 9, "topic[1]", "listed twice"),
        ("stream: {topic: in, store: x}", [], 9, "stream.store", "no store"),
        ("stream: {topic: in, timeZone: UTC}", [], 9, "timeZone", "`timestamp`"),
        ("stream: {topic: in, timestamp: value.t, timeZone: Mars/Olympus}", [], 9, "timeZone", "Europe/Paris"),
        ("globalTable: {topic: in, startFrom: latest}", [], 9, "startFrom", "from its start"),
        ("globalTable: {topic: g}", [], 13, "globalTable", "another global table"),
        ("globalTable: {topic: in}", ["filter: value.ok"], 11, "filter", "takes no steps"),
        ("from: nowhere", ["filter: value.ok"], 9, "from", "no flow is named"),
        (TABLE, ["selectKey: value.id"], 11, "selectKey", "toStream"),
        (TABLE, ["window: {tumbling: 1m}", "count: {}"], 11, "window", "toStream"),
        (TABLE, ["groupBy: value", "reduce: {add: acc}"], 12, "reduce", "needs `subtract`"),
        (TABLE, ["join: {with: s, value: left}"], 11, "join.with", "cannot join a stream"),
        (TABLE, ["suppress: {untilWindowCloses: {}}"], 11, "suppress", "window"),
        ("from: s", ["groupBy: value", "to: {topic: out}"], 12, "to", "count, reduce or aggregate"),
        ("from: s", ["window: {session: 1m}", "aggregate: {init: key, add: acc}"], 12, "aggregate", "needs `merge`"),
        ("from: s", ["branch: [{name: a}]", "filter: value.ok"], 12, "filter", "has branched"),
        ("from: s", ["count: {}", "toStream: {}", "count: {}"], 13, "count", "name"),
    ],
)
def test_bad_flow(tmp_path, source, steps, line, field, words):
    check_refused(tmp_path, manifest(flow(*steps, source=source) + OTHERS), line, field, words)


def test_a_cycle_through_a_branch_is_spelt_out(tmp_path):
    spec = "topology:\n- {name: a, from: c}\n- {name: b, from: a, steps: [{branch: [{name: c}]}]}"
    check_refused(tmp_path, manifest(spec), 9, "topology[1].from", "a -> c -> b -> a")


def test_tables_that_double_at_each_join_are_refused_before_they_explode(tmp_path):
    joins = [f"- {{name: t{n + 1}, from: t{n}, steps: [{{join: {{with: t{n}, value: left}}}}]}}\n" for n in range(60)]
    spec = "topology:\n- {name: t0, table: {topic: in}}\n" + "".join(joins)
    check_refused(tmp_path, manifest(spec), 18, "join.with", "more than 2000")


def test_a_comma_that_cuts_an_expression_is_explained():
    result = millrace("validate", "-", stdin=manifest(flow("map: {key: value.substring(0, 3)}")))
    assert result.returncode == 2 and "a comma inside {...} ends an expression, so quote it" in result.stderr


def test_problems_come_several_at_a_time_in_the_order_of_their_lines():
    spec = flow("filter: value >", "window: {tumbling: soon}", "count: {stor: x}") + "threads: 0"
    result = millrace("validate", "-", stdin=manifest(spec))
    assert [line.split(":")[1] for line in result.stderr.splitlines()] == ["11", "12", "13", "14"]


def test_only_the_first_problems_are_shown():
    result = millrace("validate", "-", stdin=manifest("".join(f"field{n}: 1\n" for n in range(20_000))))
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 20)


ALIAS_BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 10)}]\n" for n in range(12))
BAD_FILES = {
    "empty": ("", 1, "holds no StreamApp"),
    "prose": ("just words", 1, "holds no StreamApp"),
    "another kind": ("apiVersion: v1\nkind: Pod", 1, "holds no StreamApp"),
    "another version": (manifest(COPY).replace("v1alpha1", "v2"), 1, "millrace.dev/v1alpha1"),
    "misspelt namespace": (manifest(COPY).replace("name: test", "name: test\n  namspace: a"), 5, '"namespace"'),
    "capital name": (manifest(COPY).replace("name: test", "name: Test"), 4, "lower-case"),
    "no topology": (HEAD, 5, "spec.topology: is required"),
    "no flows": (manifest("topology: []"), 7, "has no flows"),
    "two apps": (manifest(COPY) + "---\n" + manifest(COPY), 9, "second StreamApp"),
    "tabs": (HEAD + "\ttopology: []\n", 7, "not tabs"),
    "no-break space": (manifest(COPY).replace("kind: ", "kind:\xa0"), 2, "no-break space"),
    "markdown fence": (f"```yaml\n{manifest(COPY)}```\n", 1, "Markdown"),
    "stray comma": (",", 1, "not valid YAML"),
    "template": (manifest("replicas: {{ .Values.replicas }}"), 7, "render it"),
    "latin-1": (manifest("# caf\xe9").encode("latin-1"), 7, "save the file as UTF-8"),
    "binary": (b"\0\1\2", 1, "not UTF-8 text"),
    "too large": ("#" * 2**20 + "\n", 0, "1 MiB"),
    "too deep": ("[" * 100_000, 1, "nested more than"),
    "alias bomb": (ALIAS_BOMB, 6, "counting each alias"),
    "alias in itself": ("a: &a [*a]", 1, "its own anchor"),
    "too many steps": (manifest(flow(*["filter: value.ok"] * 1000)), 7, "1000 steps"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_bad_file(tmp_path, name):
    text, line, words = BAD_FILES[name]
    check_refused(tmp_path, text, line, "", words)


PLAIN = manifest(flow("filter: value.city == 'Köln 🏙'", "count: {}", "to: {topic: out}"))
OBJECT = yaml.safe_load(PLAIN)
SERVED = {
    **OBJECT,
    "metadata": {"name": "test", "namespace": "default", "uid": "1", "managedFields": [{"fieldsV1": {"f:spec": {}}}]},
    "status": {"replicas": 1},
}
SAME_APP = {
    "crlf": PLAIN.replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r"),
    "byte order mark": PLAIN.encode("utf-8-sig"),
    "utf-16": PLAIN.encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + PLAIN).encode("utf-16-be"),
    "several documents": f"---\napiVersion: v1\nkind: Namespace\n---\n{PLAIN}---\n# Nothing more.\n",
    "json": json.dumps(OBJECT, indent="\t"),
    "kubectl get": yaml.safe_dump(SERVED, allow_unicode=True),
    "kubectl get of a list": yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": [SERVED]}),
    "merge key": PLAIN.replace("to: {topic: out}", "to: {<<: {topic: other, value: json}, topic: out}"),
}


@pytest.mark.parametrize("name", SAME_APP)
def test_other_spellings_of_a_file_mean_the_same(tmp_path, name):
    record = '{"key": "a", "value": {"city": "Köln 🏙"}}'
    result = millrace("run", save(tmp_path, SAME_APP[name]), "--input", "-", stdin=record)
    assert (result.stdout, result.stderr) == ('{"topic":"out","key":"a","value":1,"timestamp":0}\n', "")


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        (flow("aggregate: {init: 0.0, add: acc + value}"), 'quote it: "0.0"'),
        (flow("aggregate: {fields: {n: {count: {}}}}"), 'quote it: "n"'),
        ("image: shop/app:1", "to check it fully"),
        ("image: shop/app:1\n" + flow("process: {name: mine, stores: [seen]}"), "to check it fully"),
    ],
)
def test_warning(spec, words):
    result = millrace("validate", "-", stdin=manifest(spec))
    assert result.returncode == 0 and result.stderr.startswith("warning: <stdin>:") and words in result.stderr


def test_brokers_may_be_left_to_the_command_line():
    result = millrace("validate", "-", stdin=re.sub("  kafka: .*\n", "", manifest(COPY)))
    assert result.returncode == 0 and "spec.kafka.bootstrapServers: is not set" in result.stderr


def test_the_manual_starts_with_a_valid_manifest():
    example = re.search("```yaml\n(.*?)```", (ROOT / "docs/manifest.md").read_text(), re.DOTALL)[1]
    result = millrace("validate", "-", stdin=example)
    assert (result.returncode, result.stderr) == (0, "")
