"""`millrace diff`. The rules themselves are in tests/unit/runtime/change_test.cc."""

import json

import pytest

from tests.cli.command import flow, manifest, millrace

COUNT = "count: {store: s}"


@pytest.fixture
def diff(tmp_path):
    def run(before, after):
        (tmp_path / "old.yaml").write_text(manifest(before))
        return millrace("diff", tmp_path / "old.yaml", "-", stdin=manifest(after))

    return run


@pytest.mark.parametrize(
    ("before", "after", "status", "words"),
    [
        (flow(COUNT), flow(COUNT), 0, "STORE  STATE\ns      kept\n\nWorkers roll"),
        (flow(COUNT), flow("filter: key != 'a'", COUNT), 0, "kept: the edited steps apply from now on"),
        (flow(COUNT), flow("count: {store: t}"), 0, "s      removed\nt      starts empty\n\nAll workers stop"),
        (
            flow(COUNT),
            flow("window: {tumbling: 1m}", COUNT),
            1,
            "s      refused: the state in store s would be misread",
        ),
        (flow("groupBy: value", COUNT), flow("peek: key"), 0, "first empties topic default.test-s-repartition, since"),
        (flow("repartition: {partitions: 2}"), flow("repartition: {partitions: 3}"), 1, "Refused: topic default.test-"),
        ("onError: {action: skip}\n" + flow(COUNT), flow(COUNT), 0, "under the operator, since onError becomes fail"),
        (flow(COUNT), "reprocess: {id: a}\n" + flow("window: {tumbling: 1m}", COUNT), 0, "spec.reprocess replaces"),
        (flow(COUNT), "applicationId: other\n" + flow(COUNT), 0, "s      starts empty\n\nWith another applicationId"),
    ],
)
def test_it_says_what_a_change_does(diff, before, after, status, words):
    done = diff(before, after)
    assert (done.returncode, words in done.stdout) == (status, True), done.stdout + done.stderr


def test_an_invalid_manifest_is_bad_usage(diff):
    done = diff(flow(COUNT), flow("count: {store: {renamedFrom: 'a b'}}"))
    assert done.returncode == 2 and "renamedFrom" in done.stderr


def test_the_old_version_may_be_a_workers_status(tmp_path):
    store = {"kind": "window", "windows": "1000ms", "key_format": "string", "value_format": "long", "logged": True}
    outline = {
        "format": 1,
        "subtopologies": {"main": {"inputs": {}, "stores": ["s"], "partitions": 2}},
        "stores": {"s": store | {"inputs": ["in"], "partitions": 2}},
        "repartition_topics": {},
        "own_topics": [],
        "users_topics": [],
    }
    for status, words in ((1, "its kind would change"), (2, "`outline` is damaged")):
        (tmp_path / "status.json").write_text(json.dumps({"outline": outline}))
        done = millrace("diff", tmp_path / "status.json", "-", stdin=manifest(flow(COUNT)))
        assert done.returncode == status and words in done.stdout + done.stderr
        del outline["stores" if status == 1 else "format"]
