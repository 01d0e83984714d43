"""Watermarks through crashes and resets, and over partitions that are uneven or quiet."""

import os
import random
import time
from contextlib import suppress
from pathlib import Path

from tests.harness.feeder import Feeder
from tests.harness.kafka import Row
from tests.integration.offline import SECOND, START_MS, assert_same_results, produce
from tests.integration.sales import CLOSED_SALES, ORDER_EVERY_MS, SALES, order, orders


def test_a_kill_costs_a_live_app_no_record(app):
    app.create_topics(8, "orders", "sales")
    rekey = "- selectKey: value.region\n    - repartition: {partitions: 2}"
    app.define(SALES.replace("- groupBy: value.region", rekey) % "5s", sessionTimeout="3s")
    survivor, victim = app.start_in_turn(app.start)
    assert survivor.partitions("sales") and victim.partitions("sales"), "some inputs go on while the others wait"

    def committed():
        return sum(app.committed("orders").values())

    with Feeder(app.kafka, app.topic("orders"), order, most_at_once=5 * SECOND // ORDER_EVERY_MS) as feeder:
        app.wait_for("input to flow", lambda: committed() > 200)
        victim.kill()
        app.wait_until_running(survivor)
        taken_over_at = feeder.count
        app.wait_for("it to catch up", lambda: committed() > taken_over_at)
    assert_same_results(app, orders(feeder.count), tables=["sales"])


def test_a_reset_gives_the_same_results_again(app):
    app.create_topics(4, "orders", "sales")
    app.define(CLOSED_SALES)
    produce(app, backlog := orders(15_000))
    worker = app.start()
    app.wait_until_drained("orders")
    assert worker.stop() == 0

    done = app.command("reset", "--wait", "1m")
    assert done.returncode == 0, done.stderr
    app.create_topics(4, "again")
    app.define(CLOSED_SALES.replace("$sales", "$again"))
    app.start()
    assert_same_results(app, backlog, streams=["again"])


def scratch_bytes(worker):
    """In the files without a name that it has open in its state folder."""
    total = 0
    for descriptor in Path(f"/proc/{worker.pid}/fd").iterdir():
        with suppress(FileNotFoundError):  # It has just been closed.
            if os.readlink(descriptor).startswith(str(worker.state_dir)) and (file := descriptor.stat()).st_nlink == 0:
                total += file.st_size
    return total


def test_a_kill_while_records_wait_on_disk_loses_and_repeats_none(app):
    app.create_topics(8, "events", "unique")
    app.define(
        """
        - name: unique
          stream: {topic: $events}
          steps:
            - selectKey: value.device
            - repartition: {partitions: 2}
            - dedupe: {id: value.id, within: 1s}
            - mapValues: "[value.n, value.padding.substring(0, 8)]"
            - to: {topic: $unique}
        """,
        sessionTimeout="15s",
    )
    chance = random.Random(1)

    def event(n):
        value = {"device": f"d{n % 16}", "id": chance.randrange(9), "n": n, "padding": chance.randbytes(1000).hex()}
        return "events", Row(f"e{n}", value, START_MS + 10 * n)

    backlog = [event(n) for n in range(16_000)]
    waiting, slow = app.start_in_turn(lambda name: app.start(name, "--memory-limit", "64Mi"))
    assert waiting.partitions("unique") and slow.partitions("unique")
    # The paused worker's partitions hold the watermark back, so all that the other sends must wait.
    waiting.pause()
    slow.pause()
    produce(app, backlog)
    waiting.resume()
    app.wait_for("records to be spilled", lambda: scratch_bytes(waiting) > 1 << 20)
    waiting.kill()
    slow.resume()
    app.start("a", "--memory-limit", "64Mi")
    assert_same_results(app, backlog, streams=["unique"])


def test_empty_ended_and_sparse_partitions_hold_nobody_back_and_an_idle_app_writes_nothing(app):
    def placed(number):
        """Partition 0 is hot, 1 ends early, 2 is sparse, and the others are empty."""
        return "orders", order(number)._replace(partition=1 if number < 500 else 2 if number % 3000 == 0 else 0)

    app.create_topics(8, "orders", "sales")
    app.define(CLOSED_SALES)
    produce(app, backlog := [placed(number) for number in range(10_000)])
    worker = app.start()
    assert_same_results(app, backlog, streams=["sales"])

    # One record closes the last windows of every region, also in the tasks that it does not reach.
    produce(app, live := [placed(11_000)])
    assert_same_results(app, backlog + live, streams=["sales"])

    def written():
        own = [topic for topic in app.kafka.topics() if topic.startswith((f"{app.id}-", f"{app.id}."))]
        ends = {topic: app.kafka.end_offsets(topic) for topic in own if topic != f"{app.id}-control"}
        return ends, worker.metric("millrace_commits_total")

    def is_quiet_for_twenty_commit_intervals():
        before = written()
        time.sleep(2)
        return written() == before

    app.wait_for("the app to write nothing", is_quiet_for_twenty_commit_intervals, timeout=30)


def test_many_tasks_on_one_thread_work_a_backlog_off_evenly(app):
    partitions, each = 16, 3000
    app.create_topics(partitions, "events")
    app.create_topics(1, "samples")  # So that it shows the order in which the thread took its partitions.
    app.define(
        """
    - name: samples
      stream: {topic: $events}
      steps: [{filter: value.n % 50 == 0}, {mapValues: value.n}, {to: {topic: $samples}}]
    """,
        sessionTimeout="60s",
    )
    worker = app.start("a", "--memory-limit", "128Mi")
    app.wait_until_running(worker)
    worker.pause()  # So that no task has a head start.
    padding = random.Random(1).randbytes(500).hex()
    rows = (Row(str(p), {"n": n, "padding": padding}, START_MS + n, p) for n in range(each) for p in range(partitions))
    app.kafka.produce(app.topic("events"), rows, app.kafka.producer({"batch.size": 32 << 10}))
    worker.resume()
    app.wait_until_consumed("events")

    reached = dict.fromkeys(map(str, range(partitions)), 0)
    for record in app.read("samples"):
        reached[record.key] = record.value
        assert record.value - min(reached.values()) < each / 2, list(reached.values())
    assert min(reached.values()) == each - 50
