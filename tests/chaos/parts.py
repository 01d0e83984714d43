"""The runs that `make chaos` is made of, the longest first."""

from collections import Counter
from dataclasses import dataclass, replace

from tests.chaos.faults import FAULTS
from tests.chaos.host import Client
from tests.chaos.model import PLAIN
from tests.chaos.request_faults import ONLY_IN_FIRST_PROTOCOL, REQUEST_FAULTS
from tests.chaos.run import Script
from tests.chaos.strike import Target


@dataclass(frozen=True)
class Part:
    script: Script
    brokers: int = 1
    newest: bool = False


def mix(*, workers: int, requests: int, others: int) -> Counter[str]:
    """So many of each kind that any cluster can have."""
    of_workers = Target.HOST, Target.OWNER, Target.SPARE_HOST, Target.SURPLUS_HOST
    faults = Counter({kind: workers for kind, (target, _) in FAULTS.items() if target in of_workers})
    settings = "topic_retention_altered", "topic_timestamps_bounded", "broker_timestamps_bounded"
    for kind, (target, _) in FAULTS.items():
        if kind in REQUEST_FAULTS:
            faults[kind] = requests
        elif target is Target.STORE or kind in settings:
            faults[kind] = others
    del faults["offsets_marker_lost"]
    return faults + Counter(burst=1, large_batches=1, produce_quota=1)


def without_results_in_transactions(faults: Counter[str]) -> Counter[str]:
    """The step `flushed` is marked only where results go into the transaction."""
    needs_it = "kill_when_flushed", "pause_when_flushed", "late_end_txn_after_results"
    return Counter({kind: count for kind, count in faults.items() if kind not in needs_it})


def for_second_protocol(faults: Counter[str]) -> Counter[str]:
    """It has no requests that add partitions or offsets, so late ends take the place of those faults."""
    absent = [f"late_{api.name.lower()}" for api in ONLY_IN_FIRST_PROTOCOL]
    kept = Counter({kind: count for kind, count in faults.items() if kind not in absent})
    return kept + Counter(late_end_txn=sum(faults[kind] for kind in absent))


EVERY_CLIENT = tuple(Client)
BOTH_ON_FIRST_PROTOCOL = Client.FIRST_PROTOCOL, Client.LIBRDKAFKA

# Only on the usual broker: these leave partitions without a leader, when the newest can lose markers (KAFKA-20734).
RESTARTS = Counter(broker_restarted=1, broker_killed=1)
FAILOVERS = Counter(partition_leader_killed=2, group_coordinator_killed=2, transaction_coordinator_killed=2)
PAUSES = Counter(broker_paused=2)

PARTS = {
    "one_broker": Part(
        Script(
            1,
            mix(workers=4, requests=8, others=4) + RESTARTS + PAUSES + Counter(burst=1),
            clients=BOTH_ON_FIRST_PROTOCOL,
        )
    ),
    "newest_broker": Part(
        Script(2, for_second_protocol(mix(workers=4, requests=8, others=4)) + PAUSES + Counter(burst=1)), newest=True
    ),
    "three_brokers": Part(
        Script(3, for_second_protocol(mix(workers=1, requests=2, others=2)) + FAILOVERS, clients=EVERY_CLIENT),
        brokers=3,
    ),
    "at_least_once": Part(
        Script(
            4,
            without_results_in_transactions(
                for_second_protocol(mix(workers=3, requests=5, others=4)) + RESTARTS + PAUSES
            ),
            exactly_once=False,
            clients=EVERY_CLIENT,
        )
    ),
    # Offsets without their marker are repaired only for a task that changed its state in that commit.
    "lost_markers": Part(
        Script(
            5,
            for_second_protocol(mix(workers=4, requests=11, others=6)) + Counter(offsets_marker_lost=30, burst=1),
            flows=PLAIN,
            clients=EVERY_CLIENT,
        )
    ),
}
PARTS = {name: replace(part, script=replace(part.script, savepoints=3)) for name, part in PARTS.items()}

# Each switches a cure off, and the model must find damage. Their faults do not count.
TRIALS = {
    "no_fencing": Part(Script(6, {"zombie": 1}, flows=PLAIN, without="FENCING")),
    # The second protocol needs no such cure.
    "no_new_epoch": Part(
        Script(7, {"late_end_txn_after_results": 3}, flows=PLAIN, without="NEW_EPOCH", clients=(Client.FIRST_PROTOCOL,))
    ),
    "no_commit_check": Part(Script(8, {"offsets_marker_lost": 3}, flows=PLAIN, without="COMMIT_CHECK")),
}
