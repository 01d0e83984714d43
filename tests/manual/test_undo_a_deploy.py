"""Follows docs/undo-a-deploy.md outside Kubernetes. tests/e2e/test_savepoints.py follows the rest."""

import os

from tests.harness.paths import BUILD, ROOT, TOOLS
from tests.manual.pages import blocks
from tests.manual.shell import Shell
from tests.manual.test_getting_started import follow


def test_a_bad_deploy_is_undone(broker, kafka, tmp_path):
    for topic in ("payments", "balances"):
        kafka.create_topic(topic)
    steps = [
        block._replace(text=block.text.replace("/tmp/millrace-snapshots", f"{tmp_path}/snapshots"))
        for block in blocks(ROOT / "docs/undo-a-deploy.md")
    ]
    env = {"PATH": f"{BUILD}/bin:{os.environ['PATH']}", "MILLRACE_KAFKA_DIR": str(broker.folder)}
    with Shell(env | {"broker": broker.bootstrap, "stack": str(TOOLS / "stack")}) as shell:
        shell.run(f"cd {tmp_path}")
        follow(shell, steps)
    assert [record.value for record in kafka.read("balances")] == [10, 3, 17]
