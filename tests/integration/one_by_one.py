"""An app of one task that gets one record at a time, so that a test knows what each transaction holds."""

from tests.chaos.host import Host
from tests.harness import wire
from tests.harness.app import App
from tests.harness.request_proxy import anything, of_a_task
from tests.harness.wire import Api

STATELESS = "[{name: events, stream: {topic: $events}, steps: [{to: {topic: $copies}}]}]"
STATEFUL = """
- name: events
  stream: {topic: $events}
  steps: [{to: {topic: $copies}}, {count: {store: counts}}, {to: {topic: $counts, value: json}}]
"""


class OneByOne:
    def __init__(self, app: App, guarantee: str = "exactlyOnce", *, stateful: bool = True, **spec: object) -> None:
        self.app = app
        self.sent = 0
        self.changelog = f"{app.id}-counts-changelog"
        self._exactly_once = guarantee == "exactlyOnce"
        self._stateful = stateful
        app.create_topics(1, "events", "copies", "counts")
        app.define(STATEFUL if stateful else STATELESS, guarantee=guarantee, sessionTimeout="3s", **spec)

    def send(self) -> None:
        self.app.produce("events", [("key", self.sent)])
        self.sent += 1

    def commit(self) -> None:
        """Sends a record, and waits for its transaction."""
        self.send()
        self.app.wait_until_consumed("events")

    def spring(self, host: Host, action: str, step: str) -> None:
        """Sends a record, whose transaction gets as far as that step."""
        host.set_trap(action, step)
        offsets = host.network.on_answer(
            Api.TXN_OFFSET_COMMIT, anything, lambda each: of_a_task(each) and wire.accepts_offsets(each.answer)
        )
        self.send()
        self.app.wait_for(f"a commit to reach {step}", lambda: host.trap_sprung)
        if (action, step) == ("hang", "offsets_sent"):  # The step does not wait for the broker.
            self.app.wait_for("the broker to have the offsets", lambda: offsets.sprung)
        offsets.disarm()

    def copies(self) -> list[int]:
        return [record.value for record in self.app.read("copies")]

    def counts(self) -> list[int]:
        return [record.value for record in self.app.read("counts")]

    def assert_exact(self) -> None:
        """After one more record, which shows the state. At least once, results may repeat but the count is exact."""
        self.app.wait_until_consumed("events")  # In one commit, two updates would be merged.
        self.commit()
        copies, counts = self.copies(), self.counts()
        if not self._exactly_once:
            copies, counts = sorted(set(copies)), sorted(set(counts))
        assert copies == list(range(self.sent))
        assert counts == (list(range(1, self.sent + 1)) if self._stateful else [])
