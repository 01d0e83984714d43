"""The operator against a scripted API server, for what a real one does too seldom: expiring tokens and history."""

import contextlib

import pytest

from tests.chaos.network import Network
from tests.harness.certificates import issue_certificate
from tests.harness.scripted_api import RETRY_AFTER_SECONDS, app, running_operator
from tests.harness.wait import wait_for


@pytest.fixture
def start(tmp_path):
    with contextlib.ExitStack() as stack:
        yield lambda *arguments: stack.enter_context(running_operator(tmp_path, *arguments))


def test_a_watch_resumes_where_it_ended_and_lists_again_when_history_is_gone(start):
    api, operator = start()
    wait_for("both pages of the list", lambda: {"a", "b"} <= api.reconciled, explain=operator.log_tail)
    api.add("c", "11")
    wait_for("the event", lambda: "c" in api.reconciled, explain=operator.log_tail)

    api.apps, api.version = [app("missed", "20")], "21"
    api.events.put({"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "15"}}})
    api.events.put(None)
    wait_for("the second watch", lambda: len(api.watches) == 2, explain=operator.log_tail)
    assert "missed" not in api.reconciled

    api.events.put({"type": "ERROR", "object": {"code": 410, "message": "too old resource version"}})
    wait_for("the second list", lambda: "missed" in api.reconciled and len(api.watches) == 3, explain=operator.log_tail)
    assert api.watches == ["10", "15", "21"]

    assert operator.stop() == 0
    assert "holderIdentity" not in api.lease["spec"]


def test_an_app_gets_its_children_and_its_status_and_an_unchanged_status_is_not_written(tmp_path):
    # Nothing dials the broker: the app is awake, and has no rival for its applicationId.
    defaults = {"kafka": {"bootstrapServers": "kafka.invalid:9092"}}
    policy = {"namespaceSelector": {}, "defaults": defaults, "networkPolicy": {}}
    others = {
        "namespaces": [{"metadata": {"name": "shop"}}],
        "streamapppolicies": [{"metadata": {"name": "all"}, "spec": policy}],
        "streamsnapshots": [{"metadata": {"namespace": "shop", "name": "kept"}, "spec": {"appName": "c"}}],
    }
    spec = {"topology": [{"name": "copy", "stream": {"topic": "in"}, "steps": [{"to": {"topic": "out"}}]}]}

    def bodies(path_end):
        return [body for path, body in list(api.written) if path.endswith(path_end)]

    def children(uid):
        owned = [body for _, body in list(api.written) if "ownerReferences" in body["metadata"]]
        return [body["kind"] for body in owned if body["metadata"]["ownerReferences"][0]["uid"] == uid]

    with running_operator(tmp_path, others=others) as (api, operator):
        api.events.put({"type": "ADDED", "object": app("c", "11") | {"spec": spec}})
        first = wait_for("the status", lambda: bodies("/streamapps/c/status"), explain=operator.log_tail)[0]
        kinds = ["NetworkPolicy", "Secret", "ConfigMap", "Service", "PodDisruptionBudget", "StatefulSet"]
        assert children("c")[: len(kinds)] == kinds
        assert first["spec"] == spec, "the policy's defaults are not stored"
        assert first["status"]["tenancy"] == {"policy": "all", "claimedBrokers": ["kafka.invalid:9092"]}
        wait_for(
            "the StreamSnapshot's status",
            lambda: any("takes no snapshots" in body["status"]["message"] for body in bodies("/kept/status")),
            explain=operator.log_tail,
        )

        # The new uid marks the writes of the reconciles that see this status.
        stored = first | {"metadata": first["metadata"] | {"uid": "again", "resourceVersion": "12"}}
        api.events.put({"type": "MODIFIED", "object": stored})
        wait_for("the next reconcile", lambda: "StatefulSet" in children("again"), explain=operator.log_tail)
        api.add("d", "13")  # A namespace's apps are reconciled one at a time.
        wait_for("that reconcile to end", lambda: "d" in api.reconciled, explain=operator.log_tail)
        assert {body["metadata"]["uid"] for body in bodies("/streamapps/c/status")} == {"c"}
        assert len({body["data"]["token"] for body in bodies("/secrets")}) == 1, "each try has the same token"


def test_a_replaced_token_is_taken_up(start, tmp_path):
    api, operator = start()
    # Nothing is reconciled until every kind has been listed, which takes the first token.
    wait_for("the first lists", lambda: api.watches and {"a", "b"} <= api.reconciled, explain=operator.log_tail)
    api.token = "second"
    api.add("c", "11")
    wait_for("the old token to be refused", lambda: "shop/c: Unauthorized" in operator.log(), explain=operator.log_tail)
    (tmp_path / "next").write_text("second")
    (tmp_path / "next").replace(tmp_path / "token")
    wait_for("the retry", lambda: "c" in api.reconciled, explain=operator.log_tail)
    assert "first" not in operator.log() and "second" not in operator.log()


def test_retry_after_is_obeyed_by_watches_writes_and_the_election(start):
    api, operator = start()
    wait_for("the first lists", lambda: api.watches and {"a", "b"} <= api.reconciled, explain=operator.log_tail)
    api.throttled = {"streamapps": {}, "status": {}, "millrace-operator": {}}
    api.add("c", "11")
    api.add("c", "12")
    api.events.put(None)

    # Each app waits by itself, and the first status of a or b may still be on its way.
    def tried_again():
        return all(any(len(times) >= 2 for times in list(paths.values())) for paths in api.throttled.values())

    wait_for("second tries", tried_again, explain=operator.log_tail)
    for paths in api.throttled.values():
        for path, times in list(paths.items()):
            assert len(times) < 2 or times[1] - times[0] >= RETRY_AFTER_SECONDS - 0.01, path


def test_a_leader_stands_down_for_another_and_takes_over_when_that_one_stops_renewing(start):
    api, operator = start()
    wait_for("the watch", lambda: api.watches, explain=operator.log_tail)

    def stood_down():
        # A renewal that was under way may overwrite this, since the script checks no versions.
        api.lease = {
            "metadata": {**api.lease["metadata"], "resourceVersion": "7"},
            "spec": {"holderIdentity": "other", "leaseDurationSeconds": 3},
        }
        return "no longer leading" in operator.log()

    wait_for("it to stand down", stood_down, explain=operator.log_tail)
    api.apps = [app("meanwhile", "20")]
    wait_for("it to lead again", lambda: "meanwhile" in api.reconciled, explain=operator.log_tail)
    assert api.lease["spec"]["holderIdentity"] != "other"


@pytest.mark.parametrize(("address", "trusted"), [("127.0.0.1", "other.crt"), ("127.0.0.2", "server.crt")])
def test_a_server_that_cannot_be_verified_gets_no_token(start, tmp_path, address, trusted):
    issue_certificate(tmp_path, "other", address="127.0.0.1")
    api, operator = start(issue_certificate(tmp_path, "server", address=address), trusted)
    wait_for("the refusal", lambda: "certificate verify failed" in operator.log(), explain=operator.log_tail)
    assert not api.tokens


def test_sleeping_apps_share_a_connection_and_ask_only_about_their_topics(start, kafka, unique_name):
    def sleeper(number):
        topic = kafka.create_topic(f"{unique_name}-{number}")
        flow = {"name": "copy", "stream": {"topic": topic}, "steps": [{"to": {"topic": "out"}}]}
        spec = {"kafka": {"bootstrapServers": network.bootstrap}, "topology": [flow]}
        spec["autoscaling"] = {"minReplicas": 0, "maxReplicas": 1}
        scaling = {"format": 1, "workers": 0, "asleep": {"offsets": {topic: 0}}}
        return app(f"app-{number}", str(11 + number)) | {"spec": spec, "status": {"scaling": scaling}}

    def times_asked(number):
        return b"".join(passed).count(f"{unique_name}-{number}".encode())

    kafka.create_topic(f"{unique_name}-stranger")
    passed = []
    with contextlib.closing(Network(kafka.bootstrap, "none", passed.append)) as network:
        api, operator = start()
        for number in range(10):
            api.events.put({"type": "ADDED", "object": sleeper(number)})
        wait_for("some rounds", lambda: min(map(times_asked, range(10))) >= 12, explain=operator.log_tail)
        assert network.connections <= 2, "one to the bootstrap address, and one to the broker"
    assert times_asked("stranger") == 0


def test_records_in_a_new_topic_that_matches_its_pattern_wake_an_app(start, kafka, unique_name):
    known = kafka.create_topic(f"{unique_name}-in")
    kafka.create_topic(f"{unique_name}-empty")
    kafka.produce(kafka.create_topic(f"{unique_name}-control"), [("k", 1)])
    flow = {"name": "copy", "stream": {"topicPattern": f"{unique_name}-.*"}, "steps": [{"to": {"topic": "out"}}]}
    spec = {"applicationId": unique_name, "kafka": {"bootstrapServers": kafka.bootstrap}, "topology": [flow]}
    spec["autoscaling"] = {"minReplicas": 0, "maxReplicas": 1}
    scaling = {"format": 1, "workers": 0, "asleep": {"offsets": {known: 0, f"/{unique_name}-.*/": 0}}}
    status = {"applicationId": unique_name, "scaling": scaling}
    api, operator = start()
    api.events.put({"type": "ADDED", "object": app("sleeper", "11") | {"spec": spec, "status": status}})

    def has_written(words):
        return any(words in str(body) for _, body in list(api.written))

    wait_for("the broker's answer", lambda: has_written("the next record wakes the app"), explain=operator.log_tail)
    kafka.produce(f"{unique_name}-empty", [("k", 1)])
    wait_for("it to wake", lambda: has_written("a new topic that matches"), explain=operator.log_tail)
