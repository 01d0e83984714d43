"""`kubectl millrace skip`, `tap` and `describe`, on real pods."""

import re

import pytest

from tests.e2e.apps import counter, create_topics, events, wait_for_counts
from tests.e2e.cluster import ClusterError, run
from tests.harness.paths import BUILD
from tests.harness.process import Process


@pytest.mark.soak
def test_an_app_that_keeps_failing_gets_past_the_record(cluster, tmp_path):
    env = cluster.env | {"PATH": f"{BUILD}/bin:{cluster.env['PATH']}"}

    def command(*arguments):
        return ["kubectl", "millrace", *arguments, "-n", cluster.namespace]

    create_topics(cluster, "stuck", partitions=1)
    cluster.kafka.produce("stuck-in", [("a", {"n": 1}), ("a", b"{"), ("a", {"n": 1})])
    cluster.apply(counter(cluster, "stuck", sessionTimeout="3s"))
    told = cluster.wait_for(
        "stuck", "the failure", lambda: re.search(r"`millrace skip (\S+) (\d+) (\d+)`", str(cluster.status("stuck")))
    )
    assert "skips topic stuck-in partition 0 offset 1" in run(*command("skip", "stuck", *told.groups()), env=env)
    wait_for_counts(cluster, "stuck", {"a": 2})
    assert "offset 1" in events(cluster, "stuck")["Normal", "RecordSkipped"]
    assert "millrace.dev/skip" not in cluster.get("streamapp", "stuck")["metadata"].get("annotations", {})

    with pytest.raises(ClusterError, match="AlreadyProcessed"):
        run(*command("skip", "stuck", "stuck-in", "0", "2"), env=env)
    assert "already processed" in events(cluster, "stuck")["Warning", "SkipRefused"]
    cluster.wait_for("stuck", "the Jobs to go", lambda: not cluster.get("jobs")["items"])
    assert [drop["reason"] for drop in cluster.status("stuck")["dropped"]] == ["skipped_on_request"]

    assert re.search(r"\ncounts/stream +\d +\d +1 ", run(*command("status", "stuck"), env=env))
    assert "1 dropped as skipped_on_request" in run(*command("describe", "stuck"), env=env)
    tap = Process(command("tap", "stuck", "counts/count", "--limit", "1"), tmp_path / "tap.log", env)
    try:
        cluster.wait_for("stuck", "the tap", lambda: "tapping" in tap.log())
        cluster.kafka.produce("stuck-in", [("a", {"n": 1})])
        assert tap.wait() == 0 and '"key":"a","value":3' in tap.log()
    finally:
        tap.kill()
