"""`kubectl millrace diff`, and an edit that renames one store, fills another and drops a repartition topic."""

import json

import pytest

from tests.e2e.apps import counter, counting, create_topics, live_input, wait_for_counts
from tests.e2e.cluster import ClusterError, run
from tests.harness.kafka import final_table
from tests.harness.paths import BUILD


@pytest.mark.soak
def test_an_edit_does_on_pods_what_diff_says(cluster, tmp_path):
    def diff(app):
        (tmp_path / "new.yaml").write_text(json.dumps(app))
        env = cluster.env | {"PATH": f"{BUILD}/bin:{cluster.env['PATH']}"}
        return run("kubectl", "millrace", "diff", tmp_path / "new.yaml", "-n", cluster.namespace, stdin="", env=env)

    def version(store, steps):
        more = {"name": "more", "from": "counts", "steps": steps}
        return counter(cluster, "edit", replicas=2, topology=[*counting("edit", store=store), more])

    create_topics(cluster, "edit")
    for topic in ("edit-old", "edit-keys-out", "edit-narrow"):
        cluster.kafka.create_topic(topic, 1)
    cluster.kafka.create_topic("edit-wide", 2)
    everything = {"groupBy": "'all'"}
    cluster.apply(version("counts", [everything, {"count": {"store": "old"}}, {"to": {"topic": "edit-old"}}]))
    first = cluster.wait_for_reason("edit", "Running")["version"]
    with live_input(cluster, "edit") as catch_up:
        catch_up()
        with pytest.raises(ClusterError, match="the change would be refused"):
            diff(version("counts", [{"groupBy": "value"}, {"count": {"store": "old"}}]))
        # Only the broker knows that these topics cannot be joined.
        pods = {name: pod["metadata"]["uid"] for name, pod in cluster.pods("edit").items()}
        misfit = version("counts", [everything, {"count": {"store": "old"}}, {"to": {"topic": "edit-old"}}])
        join = [{"join": {"with": "narrow", "value": "left"}}]
        misfit["spec"]["topology"] += [
            {"name": "narrow", "table": {"topic": "edit-narrow"}},
            {"name": "joined", "stream": {"topic": "edit-wide"}, "steps": join},
        ]
        cluster.apply(misfit)
        assert "NotCopartitioned" in cluster.wait_for_reason("edit", "RolledBack")["Ready"]["message"]
        assert {name: pod["metadata"]["uid"] for name, pod in cluster.pods("edit").items()} == pods

        steps = [everything, {"count": {"store": "keys"}}, {"to": {"topic": "edit-keys-out"}}]
        edited = version({"name": "totals", "renamedFrom": "counts"}, steps)
        said = " ".join(diff(edited).split())
        assert "keys filled: from totals old removed totals kept: it was counts" in said
        assert "first empties topic" in said and "All workers stop" in said
        cluster.apply(edited)
        cluster.wait_for("edit", "the new version", lambda: cluster.status("edit")["version"] != first)
        cluster.wait_for_reason("edit", "Running")
        catch_up()
    wait_for_counts(cluster, "edit-keys", {"all": len(final_table(cluster.kafka.read("edit-out")))})
