"""What every kind of fault is given."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from random import Random

from tests.chaos.host import Host
from tests.chaos.scene import Scene
from tests.harness.request_proxy import Trap

TRAP_PATIENCE_SECONDS = 4


def within(seconds: float, happened: Callable[[], object]) -> bool:
    give_up_at = time.monotonic() + seconds
    while not happened():
        if time.monotonic() > give_up_at:
            return False
        time.sleep(0.05)
    return True


def springs(trap: Trap, seconds: float = TRAP_PATIENCE_SECONDS) -> bool:
    """Disarms it if it does not."""
    within(seconds, lambda: trap.sprung)
    return trap.disarm()


class Target(Enum):
    """Faults overlap unless they have the same target. Each host is a target of its own."""

    HOST = auto()
    OWNER = auto()  # A host that runs tasks.
    SPARE_HOST = auto()
    SURPLUS_HOST = auto()
    BROKERS = auto()
    STORE = auto()
    INPUT = auto()


@dataclass(frozen=True)
class Strike:
    scene: Scene
    host: Host  # Any that is in service, for a fault of a server.
    random: Random

    def outlast_session(self) -> None:
        time.sleep(self.scene.session_seconds + self.random.uniform(0.5, 2))

    def linger(self) -> None:
        time.sleep(self.random.uniform(0, self.scene.session_seconds + 1))

    def spring_trap(self, action: str, step: str) -> bool:
        self.host.set_trap(action, step)
        within(TRAP_PATIENCE_SECONDS, lambda: self.host.trap_sprung)
        return self.host.clear_trap()


# A fault strikes, lasts a while and is mended, and says whether it found anything to strike.
type Faults = dict[str, tuple[Target, Callable[[Strike], bool]]]
