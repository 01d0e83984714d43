"""Follows docs/changes.md, with the app that it starts from running on a real broker."""

import os

from tests.harness.paths import BUILD, ROOT
from tests.harness.wait import wait_for
from tests.harness.worker import Worker
from tests.manual.pages import blocks
from tests.manual.shell import Shell
from tests.manual.test_getting_started import follow


def test_the_page_is_true(kafka, tmp_path):
    steps = blocks(ROOT / "docs/changes.md")
    assert steps[0].file_name == "v1.yaml"
    (tmp_path / "v1.yaml").write_text(steps[0].text)
    for topic in ("accounts", "payments"):
        kafka.create_topic(topic, 2)
    kafka.produce("accounts", [("ann", {"tier": "gold"}), ("bo", {"tier": "plain"}), ("cy", {"tier": "gold"})])
    kafka.produce("payments", [("ann", {"amount": amount}) for amount in (10, -5, 20)])
    old = Worker(tmp_path / "v1.yaml", kafka.bootstrap, tmp_path, "a")
    try:
        for topic in ("accounts", "payments"):
            wait_for(f"{topic} to be read", lambda t=topic: sum(kafka.committed("default.bank", t).values()) == 3)
        env = {"PATH": f"{BUILD}/bin:{os.environ['PATH']}", "broker": kafka.bootstrap, "old": str(old.pid)}
        with Shell(env) as shell:
            shell.run(f"cd {tmp_path}")
            follow(shell, steps)
    finally:
        old.kill()
