"""OAuth and Kerberos on a real broker whose tokens, tickets and sessions last seconds, and passwords that change."""

import re
import shutil
import socket
import time
from collections import Counter
from contextlib import ExitStack

import pytest

from tests.harness.app import App
from tests.harness.certificates import issue_certificate
from tests.harness.feeder import Feeder
from tests.harness.identity import REALM, Kdc, OAuthProvider, identity_broker
from tests.harness.kafka import Kafka, Row, final_table
from tests.harness.security import add_user, grant_documented_acls, mount_secret
from tests.harness.stack import Broker
from tests.harness.web import server_tls

LIFETIME = 10
SECRET = "correct horse:+&"
NO_DNS = "[libdefaults]\ndns_canonicalize_hostname = false\ndns_lookup_kdc = false\ndns_lookup_realm = false\n"
COUNT = "[{name: counts, stream: {topic: $events}, steps: [{count: {store: counts}}, {to: {topic: $counts}}]}]"


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    return issue_certificate(tmp_path_factory.mktemp("provider"), "provider", address="127.0.0.1")


@pytest.fixture(scope="module")
def provider(certificate):
    with OAuthProvider(lifetime=LIFETIME, tls=server_tls(*certificate)) as provider:
        yield provider


@pytest.fixture(scope="module")
def kdc(tmp_path_factory):
    with Kdc(tmp_path_factory.mktemp("realm") / "kdc", lifetime=LIFETIME) as kdc:
        yield kdc


@pytest.fixture(scope="module")
def secured(tmp_path_factory, provider, kdc):
    settings = {
        "connections.max.reauth.ms": LIFETIME * 1000,
        "listener.name.sasl.sasl.oauthbearer.expected.issuer": provider.url,
    }
    with identity_broker(tmp_path_factory.mktemp("logins") / "b", kdc, [provider.public_key], settings=settings) as up:
        yield up


@pytest.fixture
def tenants(secured, tmp_path, unique_name):
    """Makes an app of a new tenant, who may use only the topics that are named after it."""
    kafka = Kafka(secured.bootstrap)

    def make(name):
        tenant = f"{unique_name}-{name}"
        app = stack.enter_context(App(kafka, tmp_path / name, f"{tenant}.revenue"))
        app.tenant, app.bootstrap = tenant, secured.listener("sasl")
        grant_documented_acls(kafka, tenant, f"{tenant}.")
        app.create_topics(1, "events", "counts")
        return app

    with ExitStack() as stack:
        yield make


@pytest.fixture
def other_kdc():
    with socket.socket(type=socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as listener:
        listener.bind(("127.0.0.1", 0))
        yield listener


def start(app, sasl, secret=None, *flags, name="a", realms=""):
    app.define(COUNT, kafka={"bootstrapServers": app.bootstrap, "sasl": sasl | ({"secretName": "s"} if secret else {})})
    folder = ["--kafka-sasl-dir", mount_secret(app.folder / f"secret-{name}", secret)] if secret else []
    app.flags = [*folder, *flags]
    app.env = {"MILLRACE_LOG": "debug", "KRB5_CONFIG": str(app.folder / "krb5.conf")}
    (app.folder / "krb5.conf").write_text(NO_DNS + realms)
    return app.start(name, *app.flags, env=app.env)


def start_with_oauth(app, provider, certificate, secret=SECRET, **oauth):
    provider.clients[app.tenant] = SECRET
    files = {"clientId": app.tenant, "clientSecret": secret + "\n", "ca.crt": certificate[0].read_text()}
    return start(app, {"mechanism": "OAUTHBEARER", "oauth": {"tokenUrl": provider.token_url, **oauth}}, files)


def kerberos(app, **fields):
    return {"mechanism": "GSSAPI", "kerberos": {"principal": f"{app.tenant}@{REALM}", **fields}}


def await_problem(worker, app, words):
    app.wait_for(words, lambda: re.match(f"AuthenticationFailed: .*{words}", worker.problem()))
    assert "horse" not in worker.log() + worker.problem()


def test_workers_run_on_while_their_tokens_and_tickets_expire(tenants, provider, certificate, kdc, other_kdc, tmp_path):
    oidc, projected, keytab, password = apps = [tenants(name) for name in ("oidc", "projected", "keytab", "password")]
    start_with_oauth(oidc, provider, certificate, scope="read write", extensions={"logicalCluster": "lkc-1"})

    def project():
        """As the kubelet does."""
        (tmp_path / "token.new").write_text(provider.sign(projected.tenant))
        (tmp_path / "token.new").rename(tmp_path / "token")

    project()
    bearer = {"mechanism": "OAUTHBEARER", "oauth": {"audience": "kafka"}}
    start(projected, bearer, None, "--kafka-token-file", str(tmp_path / "token"))
    (files := tmp_path / "keytab-secret").mkdir()
    shutil.copy(kdc.keytab(keytab.tenant), files / "krb5.keytab")
    keytab.define(COUNT, kafka={"sasl": kerberos(keytab, kdc=kdc.address) | {"secretName": "s"}})
    keytab.flags, keytab.env = ["--kafka-sasl-dir", str(files), "--bootstrap-servers", keytab.bootstrap], oidc.env
    keytab.start("a", *keytab.flags[:2], env=keytab.env)
    kdc.add_user(password.tenant, SECRET)
    # The process's own settings name another KDC, which must never be asked.
    realms = f"[realms]\n{REALM} = {{\nkdc = 127.0.0.1:{other_kdc.getsockname()[1]}\n}}\n"
    start(password, kerberos(password), {"password": SECRET, "krb5.conf": kdc.config.read_text()}, realms=realms)

    def lasts(what, probe):
        oidc.wait_for(what, lambda: project() or probe())

    lasts("every task", lambda: all(app.workers[0].tasks() for app in apps))
    instances = [app.workers[0].log().count("joining") for app in apps]
    with ExitStack() as feeding:
        row = lambda n: Row(f"k{n % 5}", n)  # noqa: E731
        feeders = [feeding.enter_context(Feeder(app.kafka, app.topic("events"), row, 20, 0.2)) for app in apps]
        # Whatever they held at the start has expired by then, and so has whatever replaced it.
        end = time.monotonic() + 2 * LIFETIME + 1
        lasts("the credentials to expire", lambda: time.monotonic() > end)
    for app, feeder in zip(apps, feeders, strict=True):
        lasts("the input", lambda app=app, feeder=feeder: app.committed("events") == {0: feeder.count})
        assert final_table(app.read("counts")) == Counter(f"k{n % 5}" for n in range(feeder.count))
    assert [app.workers[0].log().count("joining") for app in apps] == instances
    assert min(len(provider.tokens_of(oidc.tenant)), kdc.logins(keytab.tenant), kdc.logins(password.tenant)) >= 3
    with pytest.raises(BlockingIOError):
        other_kdc.recv(1)
    assert provider.requests[-1].form == {"grant_type": "client_credentials", "scope": "read write"}

    for app in apps:
        project()
        assert app.workers[0].stop() == 0 and app.workers[0].kept_its_data_client()
        assert not re.search(r"horse|eyJ\w+\.eyJ", app.workers[0].log())
        project()
        cleanup = app.command("cleanup", *app.flags, env=app.env)
        assert cleanup.returncode == 0, cleanup.stderr
        assert f"{app.id}-control" not in app.kafka.topics()


def test_what_is_wrong_with_a_login_is_named(tenants, provider, certificate, kdc, tmp_path):
    cases = []

    def case(name, words):
        cases.append((app := tenants(name), words))
        return app

    start_with_oauth(case("secret", "answers 401 .invalid_client"), provider, certificate, "wrong horse")
    start_with_oauth(case("audience", "refused the token"), provider, certificate, audience="another")
    stranger = issue_certificate(tmp_path, "stranger")
    start_with_oauth(case("untrusted", "TLS handshake failed"), provider, stranger)
    (tmp_path / "token").write_text(provider.sign("late", exp=1))
    bearer = {"mechanism": "OAUTHBEARER", "oauth": {"audience": "kafka"}}
    start(case("expired", "has expired"), bearer, None, "--kafka-token-file", str(tmp_path / "token"))
    for name, words, password, fields in [
        ("password", "could not log in as", "wrong horse", {}),
        ("service", "ticket for other/127.0.0.1", SECRET, {"serviceName": "other"}),
    ]:
        app = case(name, words)
        kdc.add_user(app.tenant, SECRET)
        start(app, kerberos(app, kdc=kdc.address, **fields), {"password": password})
    for app, words in cases:
        await_problem(app.workers[0], app, words)


@pytest.mark.soak
def test_a_provider_that_stays_away_is_named_and_its_return_mends_the_app(tenants, provider, certificate):
    app = tenants("shop")
    worker = start_with_oauth(app, provider, certificate)
    app.wait_until_running(worker)
    provider.away = True
    try:
        await_problem(worker, app, "answers 503")
    finally:
        provider.away = False
    app.produce("events", [("a", 1)])
    app.wait_until_consumed("events")


@pytest.mark.soak
def test_a_worker_whose_password_has_changed_gives_up_the_lead(tmp_path):
    """Its open connections still work, since this broker never asks for the password again."""
    with Broker(tmp_path / "kafka", secured=True) as broker, App(Kafka(broker.bootstrap), tmp_path, "shop.a") as app:
        app.bootstrap = broker.listener("sasl")
        add_user(app.kafka, "shop", "old horse")
        grant_documented_acls(app.kafka, "shop")
        app.create_topics(2, "events", "counts")

        def start_with(name, password):
            return start(app, {"mechanism": "SCRAM-SHA-512"}, {"username": "shop", "password": password}, name=name)

        leader, heir = app.start_in_turn(lambda name: start_with(name, "old horse"))
        add_user(app.kafka, "shop", "new horse")
        leader.kill()
        await_problem(heir, app, "name or password")
        app.wait_until_running(start_with("c", "new horse"))
        app.produce("events", [(key, 1) for key in "abcd"])
        app.wait_until_consumed("events")
        assert heir.problem().startswith("AuthenticationFailed")
