"""TLS, SASL and ACLs, on one real broker with a listener for each. Every user has only the ACLs in docs/security.md."""

import json
import re
from contextlib import ExitStack

import pytest
from confluent_kafka import KafkaException
from minio import Minio, MinioAdmin, S3Error
from minio.credentials import StaticProvider

from tests.harness.app import App
from tests.harness.kafka import Kafka, final_table
from tests.harness.security import GUIDE, add_user, grant_documented_acls, make_key_pair, mount_secret
from tests.harness.stack import Broker

PASSWORD = 'correct "horse" battery'
# It has a repartition topic and a changelog, so it needs all that any app does.
COUNT = """
- name: counts
  stream: {topic: $events}
  steps: [{groupBy: value}, {count: {store: counts}}, {to: {topic: $counts}}]
"""


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    with Broker(tmp_path_factory.mktemp("secured"), secured=True) as broker:
        yield broker


@pytest.fixture
def tenants(secured, tmp_path, unique_name):
    """Makes an app of a new tenant, whose user and prefix are named after it."""
    kafka = Kafka(secured.bootstrap)

    def make(name, listener, *, user=None, without=(), spec=None, **settings):
        tenant = f"{unique_name}-{name}"
        app = stack.enter_context(App(kafka, tmp_path / name, f"{tenant}.revenue"))
        app.tenant, app.bootstrap = tenant, secured.listener(listener)
        app.login = {"MILLRACE_KAFKA_USERNAME": tenant, "MILLRACE_KAFKA_PASSWORD": PASSWORD}
        add_user(kafka, tenant, PASSWORD)
        grant_documented_acls(kafka, user or tenant, f"{tenant}.", without=without)
        app.create_topics(1, "events", "counts")
        app.produce("events", [(None, team) for team in "aab"])
        app.define(COUNT, kafka={"bootstrapServers": app.bootstrap, **settings}, **(spec or {}))
        return app

    with ExitStack() as stack:
        yield make


def secret(app, flag, data):
    return [flag, mount_secret(app.folder / flag.strip("-"), data)]


def authority(broker):
    return {"ca.crt": (broker.folder / "tls/ca.crt").read_text()}


def await_counts(app, expected):
    with app.reader("counts") as counts:
        app.wait_for(f"the counts {expected}", lambda: final_table(counts.poll()) == expected)


def await_problem(app, reason, words):
    worker = app.workers[-1]
    app.wait_for(f"{reason}: {words}", lambda: re.match(f"{reason}: .*{words}", worker.problem()))
    assert (worker.get("/healthz")[0], worker.get("/readyz")[0]) == (200, 503)
    assert "horse" not in worker.log() + worker.problem()
    worker.kill()


def test_every_way_to_connect(secured, tenants, tmp_path):
    ca, debug = authority(secured), {"MILLRACE_LOG": "debug"}
    certificate, key = make_key_pair(tmp_path, "client", secured.folder / "tls")
    clients_ca, _ = make_key_pair(tmp_path, "clients-ca")

    tls = tenants("tls", "tls", tls={"secretName": "cluster-ca-cert"})
    tls.start("a", *secret(tls, "--kafka-tls-dir", ca))

    cert_manager = tenants("cert-manager", "mtls", user="CN=client")
    files = secret(cert_manager, "--kafka-tls-dir", ca | {"tls.crt": certificate, "tls.key": key})
    cert_manager.start("a", *files, env=debug)

    strimzi = tenants("strimzi", "mtls", user="CN=client", tls={"secretName": "user", "caSecretName": "ca"})
    user = {"ca.crt": clients_ca, "user.crt": certificate, "user.key": key, "user.password": "of user.p12"}
    strimzi.start("a", *secret(strimzi, "--kafka-tls-dir", user), *secret(strimzi, "--kafka-ca-dir", ca))

    scram = tenants("scram", "sasl_tls", sasl={"mechanism": "SCRAM-SHA-512", "secretName": "user"})
    module = "org.apache.kafka.common.security.scram.ScramLoginModule"
    jaas = f'{module} required username="{scram.tenant}" password={json.dumps(PASSWORD)};'
    files = secret(scram, "--kafka-sasl-dir", {"password": PASSWORD, "sasl.jaas.config": jaas})
    scram.start("a", *files, *secret(scram, "--kafka-tls-dir", ca), env=debug)

    plain = tenants("plain", "sasl_tls", user="plain", sasl={"mechanism": "PLAIN", "secretName": "user"})
    login = {"username": "plain", "password": (secured.folder / "plain-password").read_text()}
    plain.start("a", *secret(plain, "--kafka-sasl-dir", login), *secret(plain, "--kafka-ca-dir", ca))

    environment = tenants("environment", "sasl")
    environment.start("a", "--kafka-sasl-mechanism", "SCRAM-SHA-256", env=environment.login)

    for app in (tls, cert_manager, strimzi, scram, plain, environment):
        await_counts(app, {"a": 2, "b": 1})
        assert app.workers[0].stop() == 0 and app.workers[0].kept_its_data_client()
        assert "horse" not in app.workers[0].log() and key.splitlines()[1] not in app.workers[0].log()


def test_what_is_wrong_with_a_connection_is_named(secured, tenants, tmp_path):
    ca, scram = authority(secured), ["--kafka-sasl-mechanism", "SCRAM-SHA-512"]
    stranger, key = make_key_pair(tmp_path, "stranger")
    cases = []

    def expect(name, listener, reason, words, *flags, tls=None, password=PASSWORD, host="127.0.0.1"):
        app = tenants(name, listener)
        app.bootstrap = app.bootstrap.replace("127.0.0.1", host)
        files = secret(app, "--kafka-tls-dir", tls) if tls else []
        app.start("a", *flags, *files, env=app.login | {"MILLRACE_KAFKA_PASSWORD": password})
        cases.append((app, reason, words))

    expect("password", "sasl", "AuthenticationFailed", "name or password", *scram, password="wrong horse")
    expect("plain", "sasl_tls", "AuthenticationFailed", "name or password", "--kafka-sasl-mechanism", "PLAIN", tls=ca)
    expect("mechanism", "sasl", "AuthenticationFailed", "not offer", "--kafka-sasl-mechanism", "PLAIN")
    expect("needless", "tls", "AuthenticationFailed", "does not take SASL", *scram, tls=ca)
    expect("authority", "tls", "TlsFailed", "broker's certificate", tls={"ca.crt": stranger})
    expect("system", "tls", "TlsFailed", "broker's certificate", "--kafka-tls")
    expect("host", "tls", "TlsFailed", "another host", tls=ca, host="localhost")
    expect("no-key", "mtls", "TlsFailed", "client certificate", tls=ca)
    expect("stranger", "mtls", "TlsFailed", "client certificate", tls=ca | {"tls.crt": stranger, "tls.key": key})
    expect("no-tls", "tls", "BrokerUnreachable", "needs TLS or SASL")
    expect("no-sasl", "sasl", "BrokerUnreachable", "needs TLS or SASL")
    for case in cases:
        await_problem(*case)


def test_a_missing_acl_is_named(tenants):
    cases = []
    for resource, operation, words in [
        ("Topic", "Create", "topic"),
        ("Topic", "Read", "topic"),
        ("Topic", "Write", "(topic|cluster)"),
        ("Group", "Read", "group"),
        ("TransactionalId", "Write", "transactional id"),
    ]:
        app = tenants(f"{resource}-{operation}", "sasl", without=[(resource, operation)])
        app.start("a", "--kafka-sasl-mechanism", "SCRAM-SHA-512", env=app.login)
        cases.append((app, "NotAuthorized", f"an ACL on the {words} is missing"))
    for case in cases:
        await_problem(*case)


def test_secrets_that_cannot_work_are_refused_at_once(tenants, tmp_path):
    app = tenants("shop", "mtls", tls={"secretName": "kafka-tls"})
    (certificate, _), (_, other_key) = make_key_pair(tmp_path, "one"), make_key_pair(tmp_path, "other")
    good = secret(app, "--kafka-tls-dir", {"ca.crt": certificate})
    mismatched = mount_secret(tmp_path / "mismatched", {"tls.crt": certificate, "tls.key": other_key})
    for flags, words in [
        ([], "names the Secret kafka-tls"),
        (["--kafka-tls-dir", tmp_path / "nowhere"], "is not a folder with any of the files ca.crt"),
        (["--kafka-tls-dir", mismatched], "mismatch"),
        ([*good, "--kafka-sasl-mechanism", "PLAIN"], "MILLRACE_KAFKA_USERNAME"),
        ([*good, "--kafka-sasl-dir", tmp_path], "needs a mechanism"),
    ]:
        refused = app.command("worker", *flags)
        assert refused.returncode == 2 and words in refused.stderr, refused.stderr


def bucket_user(store, tenant, folder):
    """The environment of a user with the guide's bucket policy, and no more."""
    policy = re.search(r"```json\n(\{\s*\"Version\".*?)```", GUIDE.read_text(), re.DOTALL)[1]
    path = folder / "policy.json"
    path.write_text(policy.replace(":::state", f":::{store.bucket}").replace("shop/", f"{tenant}/"))
    keys = StaticProvider(store.env["AWS_ACCESS_KEY_ID"], store.env["AWS_SECRET_ACCESS_KEY"])
    admin = MinioAdmin(endpoint=store.endpoint.removeprefix("http://"), credentials=keys, secure=False)
    admin.user_add(tenant, "bucket-password")
    admin.policy_add(tenant, str(path))
    admin.policy_set(tenant, user=tenant)
    return store.env | {"AWS_ACCESS_KEY_ID": tenant, "AWS_SECRET_ACCESS_KEY": "bucket-password"}


def test_the_documented_rights_carry_an_app_through_its_life_and_reach_no_other_tenant(
    tenants, object_store, unique_name, tmp_path
):
    sasl = {"mechanism": "SCRAM-SHA-512", "secretName": "user"}
    spec = {"sessionTimeout": "2s", "snapshots": object_store.spec(f"{unique_name}-shop")}
    app, neighbour = tenants("shop", "sasl", sasl=sasl, spec=spec), tenants("shop-eu", "sasl")
    env = app.login | bucket_user(object_store, app.tenant, tmp_path)

    first = app.start("a", env=env)
    await_counts(app, {"a": 2, "b": 1})
    app.wait_for("the request", lambda: first.request("PUT", "/v1/snapshots/one")[0] == 202)
    app.wait_for("the snapshot", lambda: any(r["done"] for r in json.loads(first.get("/v1/snapshots")[1])["requests"]))
    app.wait_for("the purge", lambda: app.kafka.start_offsets(f"{app.id}-counts-repartition")[0] > 0)
    first.kill()  # So the next must fence it.
    second = app.start("b", env=env)
    app.produce("events", [(None, "a")])
    await_counts(app, {"a": 3, "b": 1})
    assert "starting from snapshot" in second.log()
    assert not re.search("may not|uthoriz|denied", first.log() + second.log(), re.IGNORECASE)

    # What the operator asks to learn the lag, and what it must not learn.
    client = Kafka(app.bootstrap)
    client.settings |= {"security.protocol": "sasl_plaintext", "sasl.mechanism": "SCRAM-SHA-512"}
    client.settings |= {"sasl.username": app.tenant, "sasl.password": PASSWORD}
    assert client.end_offsets(app.topic("events")) == client.committed(app.id, app.topic("events")) == {0: 4}
    assert all(topic.startswith(f"{app.tenant}.") for topic in client.topics())
    with pytest.raises(KafkaException, match="GROUP_AUTHORIZATION_FAILED"):
        client.admin.describe_consumer_groups([neighbour.id])[neighbour.id].result()
    refused = neighbour.command("cleanup", "--kafka-sasl-mechanism", "SCRAM-SHA-512", env=env)
    assert refused.returncode == 1 and "NotAuthorized" in refused.stderr
    bucket = Minio(
        object_store.endpoint.removeprefix("http://"), app.tenant, "bucket-password", secure=False, region="us-east-1"
    )
    with pytest.raises(S3Error, match="AccessDenied"):
        list(bucket.list_objects(object_store.bucket, f"{neighbour.tenant}/"))
    with pytest.raises(S3Error, match="AccessDenied"):
        bucket.remove_object(object_store.bucket, f"{neighbour.tenant}/{neighbour.id}/anything")

    assert second.stop() == 0
    assert app.command("reset", "--wait", "1m", env=env).returncode == 0
    assert app.committed("events") == {0: 0}
    assert app.command("cleanup", env=env).returncode == 0
    assert {topic for topic in app.kafka.topics() if topic.startswith(f"{app.id}-")} == set()
    assert object_store.objects(f"{app.tenant}/") == {}


def test_workers_wait_for_a_reset_that_stopped_half_way(tenants):
    sasl = {"mechanism": "SCRAM-SHA-512", "secretName": "user"}
    app = tenants("shop", "sasl", sasl=sasl, without=[("Group", "Delete")])
    worker = app.start(env=app.login)
    await_counts(app, {"a": 2, "b": 1})
    assert worker.stop() == 0

    # The state is gone and the offsets are not: a worker that ran now would count from nothing.
    failed = app.command("reset", "--wait", "1m", env=app.login)
    assert failed.returncode == 1 and "NotAuthorized" in failed.stderr
    assert f"{app.id}-counts-changelog" not in app.kafka.topics() and app.committed("events") == {0: 3}
    app.produce("events", [(None, "a")])
    worker = app.start(env=app.login)
    app.wait_for("the worker to wait", lambda: worker.problem().startswith("Maintenance: `millrace reset`"))

    grant_documented_acls(app.kafka, app.tenant, f"{app.tenant}.")
    assert app.command("reset", env=app.login).returncode == 0
    await_counts(app, {"a": 3, "b": 1})
