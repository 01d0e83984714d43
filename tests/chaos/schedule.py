"""Deals the faults of a run. Each starts as soon as its target is free, whatever state the others have left."""

import time
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from random import Random

from tests.chaos.faults import FAULTS
from tests.chaos.host import Host
from tests.chaos.scene import RECOVERY_DEADLINE_SECONDS, Scene
from tests.chaos.strike import Strike, Target

FEWEST_WORKERS = 3
# A fault whose target is free may pass this many that wait. More would use up the quick kinds first.
LOOK_AHEAD = 12
FAULTS_IN_A_ROUND = 100
SERVERS = Target.BROKERS, Target.STORE, Target.INPUT


@dataclass
class Tally:
    struck: Counter[str] = field(default_factory=Counter)
    missed: Counter[str] = field(default_factory=Counter)
    spans: list[tuple[float, float]] = field(default_factory=list)  # When something other than load was striking.
    recovery_seconds: list[float] = field(default_factory=list)  # By round: from mending until all tasks caught up.


@dataclass(frozen=True)
class Blow:
    kind: str
    holds: Host | Target
    started: float = field(default_factory=time.monotonic)


class Schedule:
    def __init__(self, scene: Scene, faults: Mapping[str, int], seed: int) -> None:
        self._scene = scene
        self._random = Random(seed)
        self._deck = list(Counter(faults).elements())
        self._random.shuffle(self._deck)
        self._misses_left = 20 + 2 * len(self._deck)
        self._blows: dict[Future[bool], Blow] = {}
        self._tally = Tally()

    def play(self) -> Tally:
        """Only between rounds does it wait for every task to catch up, which shows that none has got stuck."""
        self._scene.wait_for_every_task_to_commit()
        with ThreadPoolExecutor(len(self._scene.hosts) + len(SERVERS)) as pool:
            while self._deck:
                self._play_round(pool, self._tally.struck.total() + FAULTS_IN_A_ROUND)
                self._tally.recovery_seconds.append(self._scene.wait_for_every_task_to_commit())
        return self._tally

    def _play_round(self, pool: ThreadPoolExecutor, until: int) -> None:
        dealt_at = time.monotonic()
        while self._blows or (self._deck and self._tally.struck.total() < until):
            if self._tally.struck.total() < until and self._deal(pool):
                dealt_at = time.monotonic()
            assert time.monotonic() - dealt_at < RECOVERY_DEADLINE_SECONDS, f"no target for {self._deck[:LOOK_AHEAD]}"
            if not self._blows:
                time.sleep(0.2)
            for future in wait(self._blows, 0.2, FIRST_COMPLETED).done:
                self._count(self._blows.pop(future), future.result())

    def _deal(self, pool: ThreadPoolExecutor) -> bool:
        scene = self._scene
        held = {blow.holds for blow in self._blows.values()}
        free = [host for host in self._random.sample(scene.hosts, len(scene.hosts)) if host not in held]
        for host in free:
            host.tend()
        serving = [host for host in free if host.in_service]
        leaving = any(FAULTS[blow.kind][0] is Target.SURPLUS_HOST for blow in self._blows.values())
        owners = [host for host in serving if host.owns_tasks()]
        # The last free worker is spared all but the faults that need an owner, so that one can become an owner.
        others = sorted(serving, key=owners.__contains__) if len(serving) > 1 else []
        candidates = {
            Target.HOST: others,
            Target.OWNER: owners,
            Target.SPARE_HOST: [host for host in free if not host.in_service],
            Target.SURPLUS_HOST: others if len(scene.serving()) > FEWEST_WORKERS and not leaving else [],
        } | {server: scene.serving() for server in SERVERS if server not in held}
        # Scaling waits for its opposite, which may be anywhere in the deck.
        scaling = [
            kind for kind in self._deck[LOOK_AHEAD:] if FAULTS[kind][0] in (Target.SPARE_HOST, Target.SURPLUS_HOST)
        ]
        for kind in self._deck[:LOOK_AHEAD] + ([] if self._blows else scaling):
            target, inflict = FAULTS[kind]
            if hosts := candidates.get(target):
                host = self._random.choice(hosts) if target in SERVERS else hosts[0]
                self._deck.remove(kind)
                future = pool.submit(inflict, Strike(scene, host, Random(self._random.random())))
                self._blows[future] = Blow(kind, target if target in SERVERS else host)
                return True
        return False

    def _count(self, blow: Blow, struck: bool) -> None:
        now = time.monotonic()
        where = f" on {blow.holds.name}" if isinstance(blow.holds, Host) else ""
        what = f"{blow.kind}{where} {'struck' if struck else 'missed'} in {now - blow.started:.1f} s"
        print(time.strftime("%H:%M:%S"), f"{self._scene.app.id}: {what}; {len(self._deck)} to go", flush=True)
        if not struck:
            self._tally.missed[blow.kind] += 1
            self._deck.insert(self._random.randint(0, len(self._deck)), blow.kind)
            assert self._tally.missed.total() < self._misses_left, f"faults keep missing: {self._tally.missed}"
            return
        self._tally.struck[blow.kind] += 1
        if blow.holds is not Target.INPUT:
            self._tally.spans = joined([*self._tally.spans, (blow.started, now)])


def joined(spans: list[tuple[float, float]]) -> list[tuple[float, float]]:
    """Makes one of those that overlap."""
    result: list[tuple[float, float]] = []
    for start, end in sorted(spans):
        if result and start <= result[-1][1]:
            start, end = result[-1][0], max(end, result.pop()[1])
        result.append((start, end))
    return result
