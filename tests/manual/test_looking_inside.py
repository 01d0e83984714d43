"""Follows the pages on finding where records go, getting past a bad record, and testing in CI."""

import itertools
import os
import threading
from contextlib import ExitStack

import pytest

from tests.harness.kafka import Row
from tests.harness.paths import BUILD, ROOT
from tests.harness.wait import wait_for
from tests.harness.worker import Worker, free_port
from tests.manual.pages import blocks
from tests.manual.shell import Shell

ADDRESS = "127.0.0.1:8080"
BROKER = "localhost:9092"


@pytest.fixture
def shell(tmp_path):
    with Shell({"PATH": f"{BUILD}/bin:{os.environ['PATH']}"}) as shell:
        shell.run(f"cd {tmp_path}")
        yield shell


def save_files(shell, page, bootstrap=BROKER):
    """Returns the page's commands."""
    steps = blocks(ROOT / "docs" / page)
    for block in steps:
        if block.file_name:
            (shell.folder / block.file_name).write_text(block.text.replace(BROKER, bootstrap))
    commands = [command for block in steps if block.language == "console" for command in block.commands()]
    assert commands
    return commands


def type_in(shell, command, address=ADDRESS):
    printed = []

    def is_as_shown():
        printed[:] = [shell.run(command.text.replace(ADDRESS, address))[1]]
        return command.shows(printed[0])

    if command.text.startswith("millrace status"):  # A reader gets there more slowly than a test does.
        wait_for(command.shown, is_as_shown, explain=lambda: printed[0])
    else:
        assert is_as_shown(), f"`{command.text}` printed:\n{printed[0]}"


def test_find_where_records_go(shell, kafka):
    commands = save_files(shell, "find-where-records-go.md", kafka.bootstrap)
    for topic in ("payments", "large-by-country"):
        kafka.create_topic(topic, 1)
    payments = [Row("k", b'{"amount":%d,"country":"NO"}' % amount) for amount in (10, 20, 30, 200, 500)]
    kafka.produce("payments", itertools.islice(itertools.cycle(payments), 1000))
    done = threading.Event()

    def keep_paying():
        while not done.wait(0.1):
            kafka.produce("payments", payments)

    with ExitStack() as stack:
        worker = Worker(shell.folder / "app.yaml", kafka.bootstrap, shell.folder, "a")
        stack.callback(worker.kill)
        for command in commands:
            if command.text.startswith("millrace tap"):
                payer = threading.Thread(target=keep_paying)
                payer.start()
                stack.callback(payer.join)
                stack.callback(done.set)
            type_in(shell, command, f"127.0.0.1:{worker.port}")


def test_get_past_a_bad_record(shell, kafka):
    commands = save_files(shell, "get-past-a-bad-record.md", kafka.bootstrap)
    for topic in ("invoices", "unit-prices", "skipped-invoices"):
        kafka.create_topic(topic, 1)
    kafka.produce("invoices", [("k", {"total": 12, "units": units}) for units in (2, 0, 3)])
    address = f"127.0.0.1:{free_port()}"
    for command in commands:
        type_in(shell, command, address)
    assert [record.value for record in kafka.read("unit-prices")] == [6, 4]
    assert [record.value for record in kafka.read("skipped-invoices")] == [{"total": 12, "units": 0}]


def test_test_in_ci(shell):
    for command in save_files(shell, "test-in-ci.md"):
        type_in(shell, command)
