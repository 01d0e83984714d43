"""Faults of processes, networks, disks and servers, and the list of all kinds."""

import io
import re
import time
from collections.abc import Callable
from functools import partial, reduce
from pathlib import Path
from random import Random

from confluent_kafka import KafkaException
from minio.error import S3Error

from tests.chaos.host import COMMIT_STEPS
from tests.chaos.load_faults import LOAD_FAULTS
from tests.chaos.model import PARTITIONS
from tests.chaos.network import Cut
from tests.chaos.request_faults import REQUEST_FAULTS
from tests.chaos.strike import Faults, Strike, Target, within
from tests.harness.wait import wait_for

TAKE_OVER_PATIENCE_SECONDS = 15


def kill(strike: Strike, *, wipe: bool = False) -> bool:
    strike.host.tend()
    strike.host.worker.kill()
    if wipe:
        strike.host.disk.wipe()
    strike.linger()
    strike.host.start()
    return True


def kill_in_commit(strike: Strike, step: str) -> bool:
    if not strike.spring_trap("kill", step):
        return False
    strike.host.worker.wait()
    strike.linger()
    strike.host.start()
    return True


def pause(strike: Strike, step: str | None = None) -> bool:
    if step is None:
        strike.host.worker.pause()
    elif not strike.spring_trap("pause", step):
        return False
    strike.outlast_session()
    strike.host.worker.resume()
    return True


def cut(strike: Strike, how: Cut) -> bool:
    with strike.host.network.cut(how):
        strike.outlast_session()
        strike.linger()
    return True


def make_zombie(strike: Strike) -> bool:
    """The worker hears nothing until another has run one of its tasks for a while."""
    host = strike.host
    tasks = [] if host.disk_was_full else list(host.worker.tasks())
    if not tasks:
        return False
    logged = {other.worker: len(other.worker.log()) for other in strike.scene.serving()}

    def runs_elsewhere() -> bool:
        workers = [other.worker for other in strike.scene.serving() if other is not host]
        news = "".join(worker.log()[logged.get(worker, 0) :] for worker in workers)
        return any(f"task {task}: running under assignment epoch" in news for task in tasks)

    with host.network.cut(Cut.NEWS):
        taken_over = within(TAKE_OVER_PATIENCE_SECONDS, runs_elsewhere)
        strike.outlast_session()
    return taken_over


def fill_disk(strike: Strike) -> bool:
    """It lasts for more than the snapshot interval, since a snapshot is what makes a worker write soon."""
    host = strike.host
    if host.disk_was_full or not host.worker.status().get("tasks"):
        return False
    host.disk_was_full = True
    with host.disk.full(host.worker.pid):
        time.sleep(strike.random.uniform(4.5, 6))
    return True


def _stop(strike: Strike) -> None:
    host = strike.host
    if host.disk_was_full:
        host.worker.kill()
        host.start()
    wait_for(f"{host.name} to start", host.worker.status)
    assert host.worker.stop() == 0, host.worker.log_tail()


def _flip_bit(file: Path, random: Random) -> None:
    data = bytearray(file.read_bytes())
    data[random.randrange(len(data))] ^= 1 << random.randrange(8)
    file.write_bytes(data)


def _cut_short(file: Path, random: Random) -> None:
    file.write_bytes(file.read_bytes()[: random.randrange(file.stat().st_size)])


def _remove(file: Path, _: Random) -> None:
    file.unlink()


def damage_table_file(strike: Strike, folder: str) -> bool:
    """Of a worker that has stopped, which has written its tables out, and then starts on the same disk."""
    host = strike.host
    _stop(strike)
    files = sorted(file for file in (host.worker.state_dir / strike.scene.app.id / folder).rglob("*.sst"))
    files = [file for file in files if file.stat().st_size]
    if files:
        damages: list[Callable[[Path, Random], None]] = [_flip_bit, _flip_bit, _cut_short, _remove]
        strike.random.choice(damages)(strike.random.choice(files), strike.random)
    host.start()
    return bool(files)


def scale_up(strike: Strike) -> bool:
    strike.host.start()
    return True


def scale_down(strike: Strike) -> bool:
    _stop(strike)
    strike.host.in_service = False
    return True


def restart_broker(strike: Strike, *, cleanly: bool) -> bool:
    broker = strike.scene.broker
    (broker.stop if cleanly else broker.kill)()
    broker.start()
    return True


def pause_broker(strike: Strike) -> bool:
    with strike.scene.broker.paused():
        strike.outlast_session()
    return True


def _partition_of(name: str, partitions: int) -> int:
    """Where the broker keeps a group or a transactional id: by Java's hash of the name."""
    unsigned = reduce(lambda total, character: (total * 31 + ord(character)) % 2**32, name, 0)
    return min(unsigned, 2**32 - unsigned) % partitions


def _kill_leader(strike: Strike, topic: str, partition: int) -> bool:
    """The broker stays away until another leads, and the next fault waits until it is in sync again."""
    scene = strike.scene

    def partitions() -> dict[tuple[str, int], tuple[int, int]]:
        try:
            topics = scene.app.kafka.admin.list_topics(timeout=5).topics
        except KafkaException:
            return {}
        return {(name, n): (p.leader, len(p.isrs)) for name in topics for n, p in topics[name].partitions.items()}

    def leader() -> int:
        return max(partitions().get((topic, partition), (0, 0))[0], 0)

    node = wait_for(f"a leader of {topic}", leader)
    scene.broker.kill(node)
    wait_for(f"a new leader of {topic}", lambda: leader() not in (0, node))
    strike.outlast_session()
    scene.broker.start(node)
    wait_for("every replica to be in sync", lambda: {in_sync for _, in_sync in partitions().values()} == {3})
    return True


def kill_partition_leader(strike: Strike) -> bool:
    app = strike.scene.app
    topic = strike.random.choice([app.topic("orders"), app.topic("paid"), f"{app.id}-sales-changelog"])
    return _kill_leader(strike, topic, strike.random.randrange(PARTITIONS))


def _kill_coordinator(strike: Strike, topic: str, name: str) -> bool:
    return _kill_leader(strike, topic, _partition_of(name, strike.scene.app.kafka.partitions(topic)))


def kill_group_coordinator(strike: Strike) -> bool:
    return _kill_coordinator(strike, "__consumer_offsets", strike.scene.app.id)


def kill_transaction_coordinator(strike: Strike) -> bool:
    incarnations = re.findall(r"joining \S+ as (\S+)", strike.host.worker.log())
    if not incarnations:
        return False
    return _kill_coordinator(strike, "__transaction_state", f"{strike.scene.app.id}-{incarnations[-1]}-0")


def kill_store(strike: Strike) -> bool:
    strike.scene.store.kill()
    strike.outlast_session()
    strike.scene.store.start()
    return True


def pause_store(strike: Strike) -> bool:
    with strike.scene.store.paused():
        strike.outlast_session()
    return True


def spoil_objects(strike: Strike, *, remove: bool) -> bool:
    """Three objects, be they manifests or files. A savepoint has no changelog to make up for one, and is spared."""
    store = strike.scene.store
    within(TAKE_OVER_PATIENCE_SECONDS, lambda: store.objects(strike.scene.app.id))
    objects = store.objects(strike.scene.app.id)
    names = sorted(name for name, size in objects.items() if size and "/savepoints/" not in name)
    spoiled = False
    for name in strike.random.sample(names, min(3, len(names))):
        try:
            data = bytearray(store.client.get_object(store.bucket, name).read())
        except S3Error:  # Retention came first.
            continue
        if remove:
            store.client.remove_object(store.bucket, name)
        else:
            data[strike.random.randrange(len(data))] ^= 1 << strike.random.randrange(8)
            store.client.put_object(store.bucket, name, io.BytesIO(data), len(data))
        spoiled = True
    return spoiled


FAULTS: Faults = {
    "kill": (Target.HOST, kill),
    **{f"kill_when_{step}": (Target.OWNER, partial(kill_in_commit, step=step)) for step in COMMIT_STEPS},
    "pause": (Target.HOST, pause),
    **{f"pause_when_{step}": (Target.OWNER, partial(pause, step=step)) for step in COMMIT_STEPS},
    **{f"cut_{how.name.lower()}": (Target.HOST, partial(cut, how=how)) for how in (Cut.SILENT, Cut.RESET, Cut.ANSWERS)},
    "zombie": (Target.OWNER, make_zombie),
    "disk_wiped": (Target.HOST, partial(kill, wipe=True)),
    "disk_full": (Target.OWNER, fill_disk),
    "task_file_damaged": (Target.OWNER, partial(damage_table_file, folder="tasks")),
    "global_file_damaged": (Target.HOST, partial(damage_table_file, folder="global")),
    "scale_up": (Target.SPARE_HOST, scale_up),
    "scale_down": (Target.SURPLUS_HOST, scale_down),
    "broker_restarted": (Target.BROKERS, partial(restart_broker, cleanly=True)),
    "broker_killed": (Target.BROKERS, partial(restart_broker, cleanly=False)),
    "broker_paused": (Target.BROKERS, pause_broker),
    "partition_leader_killed": (Target.BROKERS, kill_partition_leader),
    "group_coordinator_killed": (Target.BROKERS, kill_group_coordinator),
    "transaction_coordinator_killed": (Target.BROKERS, kill_transaction_coordinator),
    "store_killed": (Target.STORE, kill_store),
    "store_paused": (Target.STORE, pause_store),
    "store_objects_damaged": (Target.STORE, partial(spoil_objects, remove=False)),
    "store_objects_removed": (Target.STORE, partial(spoil_objects, remove=True)),
    **REQUEST_FAULTS,
    **LOAD_FAULTS,
}
