"""The token that a worker sends to MSK, against AWS's own signer. Nothing here leaves this machine."""

import pytest

from tests.harness.app import App
from tests.harness.aws import (
    AwsCredentials,
    MskBroker,
    MskDoor,
    msk_token_by_aws,
    read_msk_token,
    sts_authorization_by_aws,
)
from tests.harness.certificates import issue_certificate
from tests.harness.kafka import Kafka, final_table
from tests.harness.security import mount_secret
from tests.harness.web import server_tls
from tests.harness.wire import Api

REGION = "eu-west-1"
ROLE = "arn:aws:iam::123456789012:role/teams/shop"
USER = ("AKIAUSER", "user/horse+1", "")
SESSION = ("ASIASESSION", "session/horse+2", "a/session+token==")
IN_SECRET = {"AWS_ACCESS_KEY_ID": USER[0], "AWS_SECRET_ACCESS_KEY": USER[1]}


@pytest.fixture
def aws():
    with AwsCredentials(SESSION, "the.accounts.token") as aws:
        yield aws


@pytest.fixture
def msk(tmp_path, aws):
    """An app, whose `start_with` gives a worker that logs in to its `door`."""
    certificate, key = issue_certificate(tmp_path, "msk", address="127.0.0.1")
    (tmp_path / "token").write_text(aws.token)
    with MskDoor(server_tls(certificate, key)) as door, App(Kafka(door.bootstrap), tmp_path, "shop") as app:

        def start_with(*flags, secret=None, role=None, env=None, **spec):
            sasl = {"mechanism": "AWS_MSK_IAM", "aws": {"region": REGION, "roleArn": role}}
            app.define("[{name: copy, stream: {topic: a}, steps: [{to: {topic: b}}]}]", kafka={"sasl": sasl}, **spec)
            flags += ("--kafka-ca-dir", mount_secret(tmp_path / "ca", {"ca.crt": certificate.read_text()}))
            flags += ("--kafka-sasl-dir", mount_secret(tmp_path / "sasl", secret)) if secret else ()
            return app.start("a", *flags, env={**aws.env, "MILLRACE_LOG": "debug", **(env or {})})

        app.door, app.start_with, app.token_file = door, start_with, str(tmp_path / "token")
        yield app


def assert_signed_with(msk, keys, token=None):
    token = token or msk.wait_for("a token", lambda: msk.door.tokens)[0]
    ours = read_msk_token(token)
    theirs = read_msk_token(msk_token_by_aws(keys, REGION, ours["X-Amz-Date"]))
    assert ours.pop("User-Agent") and theirs.pop("User-Agent")
    assert ours == theirs
    assert "horse" not in msk.workers[0].log() and token not in msk.workers[0].log()


def test_with_a_secrets_keys_and_a_refusal_is_named(msk, aws):
    worker = msk.start_with(secret=IN_SECRET, env={"AWS_ACCESS_KEY_ID": "another"})
    assert_signed_with(msk, USER)
    msk.wait_for("the reason", lambda: worker.problem().startswith("AuthenticationFailed: MSK refused"))
    assert not aws.requests


def test_with_a_role_that_the_keys_assume(msk, aws):
    msk.start_with(secret=IN_SECRET | {"AWS_SESSION_TOKEN": "first/token"}, role=ROLE)
    assert_signed_with(msk, SESSION)
    (request,) = aws.requests
    assert (request.form["Action"], request.form["RoleArn"]) == ("AssumeRole", ROLE)
    expected = sts_authorization_by_aws((*USER[:2], "first/token"), REGION, f"{aws.url}/", request)
    assert request.headers["Authorization"] == expected


def test_with_a_role_that_the_service_account_assumes_again_under_the_same_name(msk, aws):
    aws.lifetime = 4
    msk.start_with("--kafka-token-file", msk.token_file, role=ROLE, env=IN_SECRET)
    assert_signed_with(msk, SESSION)
    aws.keys = ("ASIANEXT", *SESSION[1:])
    msk.wait_for("the next keys", lambda: "ASIANEXT" in read_msk_token(msk.door.tokens[-1])["X-Amz-Credential"])
    assert {(each.form["RoleArn"], each.form["RoleSessionName"]) for each in aws.requests} == {(ROLE, "millrace")}


def test_with_irsa(msk):
    msk.start_with(env={"AWS_WEB_IDENTITY_TOKEN_FILE": msk.token_file, "AWS_ROLE_ARN": ROLE})
    assert_signed_with(msk, SESSION)


def test_with_pod_identity_and_not_with_the_object_stores_keys(msk, aws):
    env = {
        "AWS_CONTAINER_CREDENTIALS_FULL_URI": aws.agent_url,
        "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": msk.token_file,
    }
    msk.start_with(env=env | IN_SECRET, snapshots={"url": "s3://state", "endpoint": aws.url, "secretName": "minio"})
    assert_signed_with(msk, SESSION)


def test_with_no_credentials_it_is_refused_at_once(msk):
    worker = msk.start_with()
    assert worker.wait() == 2 and "AWS_MSK_IAM has no credentials" in worker.log()


def test_the_built_in_client_names_a_refusal_and_carries_records_once_it_is_let_in(app, aws, tmp_path):
    certificate, key = issue_certificate(tmp_path, "msk", address="127.0.0.1")
    app.create_topics(1, "events", "counts")
    app.produce("events", [("k", 1), ("k", 2)])
    with MskBroker(server_tls(certificate, key), app.bootstrap) as broker:
        broker.refuses_built_in = True
        app.bootstrap = broker.bootstrap
        sasl = {"mechanism": "AWS_MSK_IAM", "aws": {"region": REGION, "roleArn": ROLE}}
        app.define(
            "[{name: counts, stream: {topic: $events}, steps: [{count: {}}, {to: {topic: $counts}}]}]",
            kafka={"bootstrapServers": app.bootstrap, "dataClient": "builtIn", "sasl": sasl},
        )
        flags = ["--kafka-ca-dir", mount_secret(tmp_path / "ca", {"ca.crt": certificate.read_text()})]
        flags += ["--kafka-sasl-dir", mount_secret(tmp_path / "sasl", IN_SECRET)]
        worker = app.start("a", *flags, env={**aws.env, "MILLRACE_LOG": "debug"})
        app.wait_for("the reason", lambda: worker.problem().startswith("AuthenticationFailed: MSK refused"))

        broker.refuses_built_in = False
        app.wait_until_consumed("events")
        assert worker.stop() == 0
    assert final_table(app.read("counts")) == {"k": 2}
    assert {Api.FETCH, Api.PRODUCE, Api.END_TXN} <= broker.built_in_apis
    assert_signed_with(app, SESSION, broker.built_in_tokens[-1])
