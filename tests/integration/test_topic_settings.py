"""The settings of an app's own topics: as it makes them, as it finds them, and where the broker will not alter them."""

import re
import subprocess
import time
import zipfile
from contextlib import ExitStack

import pytest
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, ResourceType

from tests.harness.app import App
from tests.harness.kafka import Kafka, Row, final_table
from tests.harness.paths import ROOT, TOOLS
from tests.harness.security import add_user, grant_documented_acls
from tests.harness.stack import Broker

HOUR_MS = 3_600_000
WEEK_MS = 168 * HOUR_MS
MIB = 1 << 20
# It has an internal topic of each kind.
COUNTS = """
- name: teams
  stream: {topic: $events, timestamp: value.at, maxFuture: 1d}
  steps: [{groupBy: value.team, name: team}, {count: {store: totals}}, {to: {topic: $counts}}]
- name: hourly
  stream: {topic: $events, timestamp: value.at, maxFuture: 1d}
  steps: [{window: {tumbling: 1h}}, {count: {store: hours}}]
"""
POLICIES = {
    "control": "compact",
    "team-repartition": "delete",
    "totals-changelog": "compact",
    "hours-changelog": "compact,delete",
}
BOUNDS = ("message.timestamp.before.max.ms", "message.timestamp.after.max.ms")
WITHOUT_ALTER = [("Topic", "AlterConfigs")]


def define(app, **topic_config):
    app.define(COUNTS, kafka={"bootstrapServers": app.bootstrap, "topicConfig": topic_config})


def prepare(app, **topic_config):
    app.create_topics(1, "events", "counts", config=dict.fromkeys(BOUNDS, str(2**63 - 1)))
    define(app, **topic_config)


def config(app, own):
    return app.kafka.topic_config(f"{app.id}-{own}")


def alter(app, own, settings):
    """Does not wait to see the change, which a worker may undo first."""
    entries = [ConfigEntry(*each, incremental_operation=AlterConfigOpType.SET) for each in settings.items()]
    resource = ConfigResource(ResourceType.TOPIC, f"{app.id}-{own}", incremental_configs=entries)
    app.kafka.admin.incremental_alter_configs([resource])[resource].result()


def is_safe(app, own):
    found = config(app, own)
    return (
        found["cleanup.policy"] == POLICIES[own]
        and ("delete" not in POLICIES[own] or found["retention.ms"] == found["retention.bytes"] == "-1")
        and (own == "control" or found["message.timestamp.type"] == "CreateTime")
        and all(int(found[bound]) > 2**62 for bound in BOUNDS)
    )


def count(app, total, *offsets_ms):
    """Sends an event for each distance from now, and waits until the app has counted `total` in all."""
    now = int(time.time() * 1000)
    app.produce("events", [("k", {"team": "red", "at": now + offset}) for offset in offsets_ms])
    with app.reader("counts") as counts:
        app.wait_for(f"a count of {total}", lambda: final_table(counts.poll()) == {"red": total})


def warnings(worker):
    """About topics."""
    return re.findall(r"^\S+ warning .*\btopic .*", worker.log(), re.MULTILINE)


def test_a_first_start_needs_no_second_try(app):
    prepare(app)
    worker = app.start()
    app.wait_until_running(worker)
    assert "trying again" not in worker.log() and "is waiting" not in worker.log()
    assert warnings(worker) == []
    assert worker.metric("millrace_rejoins_total") == 0


def test_topics_that_exist_are_corrected_and_keep_what_is_only_preferred(app):
    prepare(app)
    careless = {
        "retention.ms": str(WEEK_MS),
        "retention.bytes": str(MIB),
        "message.timestamp.type": "LogAppendTime",
        "message.timestamp.before.max.ms": "1000",
    }
    own = {
        "control": {"max.message.bytes": "100"},  # Too little for the first record that a worker writes.
        "team-repartition": {"cleanup.policy": "compact"},
        "totals-changelog": {"segment.bytes": str(5 * MIB)},
        "hours-changelog": {},
    }
    for name, settings in own.items():
        app.kafka.create_topic(f"{app.id}-{name}", 1, careless | settings)
    worker = app.start()
    count(app, 1, 0)

    assert [name for name in POLICIES if not is_safe(app, name)] == []
    assert config(app, "control")["max.message.bytes"] == str(8 * MIB)
    assert config(app, "totals-changelog")["segment.bytes"] == str(5 * MIB)
    assert config(app, "hours-changelog")["segment.bytes"] == str(64 * MIB)
    assert f"set cleanup.policy=compact on topic {app.id}-totals-changelog, which had delete" in worker.log()
    assert warnings(worker) == []


def test_topics_that_are_altered_under_a_running_app_are_corrected(app):
    prepare(app)
    worker = app.start()
    count(app, 1, 0)
    changes = {
        "control": {"cleanup.policy": "delete", "retention.ms": str(WEEK_MS)},
        "team-repartition": {"retention.bytes": str(1000 * MIB)},
        "totals-changelog": {"cleanup.policy": "compact,delete", "retention.ms": str(WEEK_MS)},
        "hours-changelog": {"message.timestamp.before.max.ms": str(WEEK_MS)},
    }
    for name, settings in changes.items():
        alter(app, name, settings)
    for name in changes:
        app.wait_for(f"{name} to be corrected", lambda name=name: f"on topic {app.id}-{name}, which" in worker.log())
        app.wait_for(f"{name} to be safe", lambda name=name: is_safe(app, name))
    count(app, 2, 0)


def test_a_raised_limit_is_taken_up_without_a_restart(app):
    app.create_topics(1, "events")
    app.create_topics(1, "copies", config={"max.message.bytes": "2000"})
    app.define("[{name: copy, stream: {topic: $events}, steps: [{to: {topic: $copies}}]}]")
    worker = app.start()
    app.wait_until_running(worker)
    app.kafka.set_topic_config(app.topic("copies"), {"max.message.bytes": "20000"})
    app.wait_for(
        "the worker to notice", lambda: f"settings of topic {app.topic('copies')} have changed" in worker.log()
    )
    app.produce("events", [Row("k", "x" * 10_000)])
    app.wait_until_consumed("events")
    assert len(app.read("copies")) == 1


def test_topic_config_reaches_new_topics_and_existing_ones(app):
    first = {"max.message.bytes": 2_000_000, "min.cleanable.dirty.ratio": 0.25, "preallocate": False}
    prepare(app, **first, **{"delete.retention.ms": 30 * 24 * HOUR_MS})
    worker = app.start()
    count(app, 1, 0)
    for name in POLICIES:
        found = config(app, name)
        assert (found["min.cleanable.dirty.ratio"], found["delete.retention.ms"]) == ("0.25", "2592000000")
        assert int(found["max.message.bytes"]) == (8 * MIB if name == "control" else 2_000_000)

    # As in a rolling change: the old worker rejoins over the new size, and must not put its own back.
    define(app, **{"max.message.bytes": 3_000_000, "segment.ms": HOUR_MS})
    newer = app.start("b")
    app.wait_for("the old worker to join again", lambda: worker.log().count(f"joining {app.id} as") > 1)
    count(app, 2, 0)
    for name in POLICIES:
        assert config(app, name)["segment.ms"] == str(HOUR_MS) and is_safe(app, name)
    assert config(app, "totals-changelog")["max.message.bytes"] == "3000000"
    assert "set max.message.bytes=3000000" in newer.log() and "set max.message.bytes" not in worker.log()


@pytest.mark.parametrize("exist", [False, True])
def test_a_setting_that_the_broker_does_not_take_is_named(app, exist):
    prepare(app)
    if exist:
        worker = app.start()
        app.wait_until_running(worker)
        assert worker.stop() == 0
    for name, value in [("min.insync.replica", 1), ("compression.type", "zip")]:
        define(app, **{"flush.messages": 1000, name: value})
        last_words = app.start().failure().splitlines()[-1]
        assert f"TopicConfigRefused: the broker refuses {name}={value} for topic {app.id}-control" in last_words
        assert "spec.kafka.topicConfig" in last_words


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    """A broker with ACLs, a week's retention, bounds on timestamps, and the policy in tests/java/policy."""
    folder = tmp_path_factory.mktemp("strict")
    subprocess.run([TOOLS / "java", "--compile", "policy"], check=True)
    newest = max((ROOT / "build/java").glob("policy-*/policy"), key=lambda path: path.stat().st_mtime)
    with zipfile.ZipFile(folder / "policy.jar", "w") as jar:
        jar.writestr("META-INF/MANIFEST.MF", "Manifest-Version: 1.0\nPremain-Class: policy.ManagedService\n")
        jar.write(newest / "ManagedService.class", "policy/ManagedService.class")
    settings = {
        "create.topic.policy.class.name": "policy.ManagedService",
        "alter.config.policy.class.name": "policy.ManagedService",
        "log.retention.ms": WEEK_MS,
        "log.message.timestamp.before.max.ms": WEEK_MS,
        "log.message.timestamp.after.max.ms": HOUR_MS,
    }
    with ExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("JAVA_TOOL_OPTIONS", f"-javaagent:{folder / 'policy.jar'}")
            broker = stack.enter_context(Broker(folder / "kafka", settings=settings, secured=True))
        yield broker


@pytest.fixture
def tenant(strict, tmp_path, unique_name):
    """Makes an app whose user has the documented ACLs. Its `launch` starts a worker as that user."""

    def make(kind="plain", without=()):
        kafka, user = Kafka(strict.bootstrap), f"{kind}-{unique_name}"
        app = stack.enter_context(App(kafka, tmp_path, f"{user}.app"))
        app.bootstrap = strict.listener("sasl")
        add_user(kafka, user, "password")
        grant_documented_acls(kafka, user, f"{user}.", without=without)
        login = {"MILLRACE_KAFKA_USERNAME": user, "MILLRACE_KAFKA_PASSWORD": "password"}
        app.user, app.launch = user, lambda: app.start("a", "--kafka-sasl-mechanism", "SCRAM-SHA-512", env=login)
        prepare(app)
        return app

    with ExitStack() as stack:
        yield make


def test_new_topics_take_any_timestamp_with_no_right_to_alter_them(tenant):
    app = tenant(without=WITHOUT_ALTER)
    worker = app.launch()
    count(app, 3, -10 * WEEK_MS, 0, 2 * HOUR_MS)
    app.wait_until_consumed("events")
    assert [name for name in POLICIES if not is_safe(app, name)] == []
    assert warnings(worker) == []


def test_topics_with_bounds_that_cannot_be_lifted_stay_in_use(tenant):
    app = tenant(without=WITHOUT_ALTER)
    for name, policy in POLICIES.items():  # As version 0.1 made them.
        kept = {} if name == "control" else {"retention.ms": "-1", "retention.bytes": "-1"}
        app.kafka.create_topic(f"{app.id}-{name}", 1, {"cleanup.policy": policy, **kept})
    worker = app.launch()
    count(app, 1, 0)
    assert (worker.problem(), worker.metric("millrace_rejoins_total")) == ("", 0)
    words = f"topic {app.id}-totals-changelog keeps message.timestamp.before.max.ms={WEEK_MS}"
    assert any(words in line for line in warnings(worker))


def test_harm_that_an_acl_keeps_in_force_is_refused_until_it_is_gone(tenant):
    app = tenant(without=WITHOUT_ALTER)
    changelog = app.kafka.create_topic(f"{app.id}-totals-changelog")
    worker = app.launch()
    words = f"TopicMisconfigured: topic {changelog} has retention.ms={WEEK_MS}, .*set retention.ms=-1.*AlterConfigs"
    app.wait_for("the refusal", lambda: re.match(words, worker.problem()))
    assert worker.tasks() == {}
    app.kafka.set_topic_config(changelog, {"cleanup.policy": "compact"})
    count(app, 1, 0)

    app.kafka.set_topic_config(changelog, {"message.timestamp.type": "LogAppendTime"})
    words = f"TopicMisconfigured: topic {changelog} has message.timestamp.type=LogAppendTime"
    app.wait_for("the running app to stop", lambda: worker.problem().startswith(words) and not worker.tasks())
    grant_documented_acls(app.kafka, app.user, f"{app.user}.")
    count(app, 2, 0)
    assert is_safe(app, "totals-changelog")


def test_topic_config_that_an_acl_keeps_out_is_named(tenant):
    app = tenant(without=WITHOUT_ALTER)
    define(app, **{"min.cleanable.dirty.ratio": "0.250"})
    for _ in range(2):  # The broker's own spelling of the value is no difference.
        worker = app.launch()
        app.wait_until_running(worker)
        assert worker.stop() == 0
    define(app, **{"min.cleanable.dirty.ratio": 0.5})
    assert re.search("TopicConfigRefused: .*min.cleanable.dirty.ratio=0.5.*grant AlterConfigs", app.launch().failure())


def test_a_service_that_refuses_optional_settings_gets_topics_without_them(tenant):
    app = tenant("managed", without=WITHOUT_ALTER)
    define(app, **{"compression.type": "lz4"})
    worker = app.launch()
    count(app, 2, -10 * WEEK_MS, 0)
    for name in POLICIES:
        assert is_safe(app, name) and config(app, name)["compression.type"] == "lz4"
        assert config(app, name)["segment.bytes"] == str(1024 * MIB)
    assert warnings(worker) == []


def test_a_service_that_fixes_the_cleanup_policy_has_its_retention_lifted(tenant):
    app = tenant("managed-fixed")
    app.kafka.create_topic(f"{app.id}-totals-changelog")
    app.launch()
    count(app, 1, -10 * WEEK_MS)
    found = config(app, "totals-changelog")
    assert (found["cleanup.policy"], found["retention.ms"]) == ("delete", "-1")


def test_a_service_that_insists_on_retention_is_refused(tenant):
    app = tenant("managed-capped")
    worker = app.launch()
    words = f"TopicMisconfigured: topic {app.id}-team-repartition has retention.ms={WEEK_MS}.*not on this service"
    app.wait_for("the refusal", lambda: re.match(words, worker.problem()))
    assert worker.tasks() == {}
    assert config(app, "hours-changelog")["cleanup.policy"] == "compact"
