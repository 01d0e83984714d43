"""Random topologies whose results event time alone decides.

Each flow carries what is known of its records' order, and a step is added only where that fixes its results. Every
value is a map of `id`, `num` and two keys, `g` and `h`, so any step can follow any other.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from random import Random

from tests.parity.case import Json
from tests.parity.workers import service
from tests.parity.workers.inputs import SILENCE_MS, Closing, Shape, Topic

# A held result leaves `millrace run` with the next record to reach its step, however much later that is.
_HELD_MS = 2 * SILENCE_MS
_JOINED = (
    "{'id': (left.?id.orValue(0) * 1000 + right.?id.orValue(0)) % 1000000007,"
    " 'num': left == null ? right.num : left.num,"
    " 'g': left == null ? right.g : left.g, 'h': right == null ? left.h : right.h}"
)
_JOINED_WITH_COUNT = "{'id': left.id * 1000 + (right == null ? 0 : right), 'num': left.num, 'g': left.g, 'h': left.h}"
_KEEP_ORIGINS = {"name", "filter", "map", "selectKey", "repartition", "dedupe"}
_KEY_GROUP = "key.substring(0, 2)"
_FROM_COUNT = f"{{'id': value, 'num': value, 'g': key, 'h': {_KEY_GROUP}}}"
_FROM_SUMS = f"{{'id': value.id, 'num': value.num, 'g': key, 'h': {_KEY_GROUP}}}"
_SUMS: Json = {"id": {"sum": "value.id"}, "num": {"count": {}}}
_NO_SUMS = "{'id': 0, 'num': 0}"
_ADDED = "{{'id': acc.id + {} * value.id, 'num': acc.num + 1}}"
_MERGED = "{'id': left.id + right.id, 'num': left.num + right.num}"
_DISTINCT: Json = {
    "distinct": {"countDistinct": "value.num", "where": "value.id % 3 != 0"},
    "about": {"approxCountDistinct": "value.id"},
    "p90": {"percentile": {"of": "value.id", "p": 90}},
}
_GROUP_IDS: list[Json] = [_SUMS["id"], {"max": "value.id"}, {"countDistinct": "value.id"}]
_REDUCED = (
    "{'id': acc.id + value.id, 'num': acc.num + value.num,"
    " 'g': acc.g < value.g ? acc.g : value.g, 'h': acc.h < value.h ? value.h : acc.h}"
)


@dataclass(frozen=True)
class Sink:
    topic: str
    is_table: bool
    # Records reach the step that holds its results through no repartition, so a quiet partition's last may stay held.
    by_partition_time: bool = False
    # A left or outer join may have sent its last unmatched records, where `millrace run` still holds them.
    ends_with_unmatched: bool = False


@dataclass(frozen=True)
class Topology:
    flows: list[Json]
    topics: list[Topic]
    sinks: list[Sink]
    timed_steps: set[tuple[str, int]]  # Each kind, with the number of repartitions before it.


@dataclass
class _Flow:
    spec: Json
    is_table: bool
    steps: list[Json] = field(default_factory=list)
    is_windowed: bool = False
    repartitions: int = 0
    has_crossed: bool = False  # Its own records were repartitioned, and not only a table that they met.
    rekeyed: bool = False  # The next step with state repartitions it.
    resized: bool = False  # It has its own number of partitions, and so joins nothing.
    # Timestamps lie between these distances from the time of the input record that is being processed.
    earliest_ms: int = 0
    latest_ms: int = 0
    disorder_ms: int = 0  # How far a record may be behind the flow's latest.
    tumbling_ms: int = 0  # It comes window by window, in tumbling windows of this size.
    punctual: bool = True  # Each record or update has one place among those of other flows.
    ordered: bool = True  # And no two share a place.
    has_closing: bool = True  # The input's closing records get this far.
    by_partition_time: bool = False
    ends_with_unmatched: bool = False


def random_topology(rng: Random, shape: Shape, prefix: str) -> Topology:
    return _Generator(rng, shape, prefix).topology()


class _Generator:
    def __init__(self, rng: Random, shape: Shape, prefix: str) -> None:
        self._rng = rng
        self._shape = shape
        self._prefix = prefix
        self._result = Topology([], [], [], set())
        self._most_repartitions = rng.choice([0, 1, 1, 2, 2, 2])
        self._stream_joins = 0
        self._names = 0
        self._calls = Random(prefix)  # Of its own, so that a seed keeps the rest of its topology.

    def topology(self) -> Topology:
        flow = self._source(is_table=self._chance(0.2))
        for stage in range(self._rng.choice([1, 2, 2, 3, 3])):
            moves = self._table_moves(flow) if flow.is_table else self._stream_moves(flow)
            if not any(moves.values()):
                break
            if stage > 0 and self._chance(0.3):
                self._sink(flow)
            self._pick(moves)(flow)
            if flow.is_table and self._is_released_at_the_end(flow) and self._chance(0.5):
                self._limit_rate(flow)
        if not self._result.timed_steps:  # It has only an aggregation without windows.
            self._regroup(flow)
        self._sink(flow)
        self._finish(flow)
        return self._result

    def _stream_moves(self, flow: _Flow) -> dict[Callable[[_Flow], object], float]:
        if flow.ends_with_unmatched or flow.disorder_ms >= _HELD_MS:
            return {}
        if (flow.is_windowed or flow.by_partition_time) and self._most_repartitions == 0:
            return {}
        if flow.by_partition_time:
            return {self._window: 1}
        return {
            self._window: 6,
            self._join_streams: 3 * (not flow.resized and self._stream_joins < 2),
            self._join_with_table: 3 * (not flow.resized),
            self._dedupe: 2 * flow.ordered,
            self._stateful: 3.5 * flow.ordered,
            self._sort_and_fold: 3.5 * self._may_sort(flow),
            self._merge: 0.7 * (not flow.resized and flow.earliest_ms > -_HELD_MS),
            self._to_table: 2,
            self._cogroup: 1.5 * (not flow.resized and flow.earliest_ms > -_HELD_MS),
            self._join_as_of: 1.2 * (not flow.resized),
            self._expiring_table: 1.5 * self._keeps_input_time(flow),
            self._join_with_expiring_table: 1.5 * (self._keeps_input_time(flow) and not flow.resized),
        }

    def _table_moves(self, flow: _Flow) -> dict[Callable[[_Flow], object], float]:
        if flow.is_windowed:
            return {}
        may_repartition = flow.repartitions < self._most_repartitions
        return {
            self._join_tables: 2 * (not flow.resized),
            self._join_by_foreign_key: 2 * (may_repartition and not flow.resized),
            self._regroup: 2 * may_repartition,
            self._window_of_updates: 1.5 * flow.ordered,
        }

    def _chance(self, probability: float) -> bool:
        return self._rng.random() < probability

    def _pick[T](self, weights: dict[T, float]) -> T:
        return self._rng.choices(list(weights), list(weights.values()))[0]

    def _units(self, *choices: int) -> int:
        return self._rng.choice(choices) * self._shape.unit_ms

    def _name(self, kind: str) -> str:
        self._names += 1
        return f"{kind}{self._names}"

    def _add(self, flow: _Flow, kind: str, argument: object) -> None:
        flow.steps.append({kind: argument, "name": self._name("step")})

    def _note(self, kind: str, flow: _Flow) -> None:
        self._result.timed_steps.add((kind, flow.repartitions))

    def _finish(self, flow: _Flow) -> str:
        self._result.flows.append(flow.spec | {"steps": flow.steps})
        return str(flow.spec["name"])

    def _sink(self, flow: _Flow) -> None:
        topic = f"{self._prefix}.{self._name('out')}"
        self._result.sinks.append(Sink(topic, flow.is_table, flow.by_partition_time, flow.ends_with_unmatched))
        if self._chance(0.8):
            self._add(flow, "to", {"topic": topic})
            return
        name = repr(topic.removeprefix(self._prefix))
        if not flow.is_table:
            self._add(flow, "setHeaders", {"to": name, "other": "key"})
            self._add(flow, "removeHeaders", ["other"])
        self._add(flow, "to", {"topicFrom": name if flow.is_table else "headers.to", "topicPrefix": self._prefix})

    def _source(self, *, is_table: bool, partitions: int | None = None) -> _Flow:
        topic = Topic(f"{self._prefix}.{self._name('in')}", partitions or self._shape.partitions, is_table)
        self._result.topics.append(topic)
        flow = _Flow({"name": self._name("flow"), "table" if is_table else "stream": {"topic": topic.name}}, is_table)
        if not is_table and self._shape.disorder_ms:
            flow.earliest_ms, flow.disorder_ms = -self._shape.disorder_ms, self._shape.disorder_ms
            flow.punctual = flow.ordered = False
        if self._chance(0.2):
            self._add(flow, "filter", "value.num % 4 != 1")
        if self._chance(0.2):
            flow.spec["table" if is_table else "stream"] = {"topicPattern": re.escape(topic.name), "repartition": False}
        return flow

    def _prepare(self, flow: _Flow, *, may_resize: bool = False) -> None:
        """Perhaps calls the service, and changes a stream's timestamps and its key, ahead of a step with state."""
        if self._calls.random() < 0.15:
            self._add(flow, "call", service.STEP)
        if self._chance(0.15):
            self._change_timestamps(flow)
        room = self._most_repartitions - flow.repartitions
        if room > 1 and self._chance(0.25):
            self._rekey(flow)
            flow.resized |= may_resize and self._chance(0.5)
            resizes = may_resize and flow.resized
            self._add(flow, "repartition", {"partitions": self._rng.randint(1, 8)} if resizes else {})
            if "stream" in flow.spec and all(step.keys() <= _KEEP_ORIGINS for step in flow.steps):
                self._add(flow, "set", {"from": "[partition, offset]", "num": "value.num + (topic == '' ? 1 : 0)"})
                self._add(flow, "remove", ["from"])
            self._repartition(flow)
        if flow.is_windowed or flow.by_partition_time or (room > 0 and self._chance(0.75)):
            self._rekey(flow)

    def _rekey(self, flow: _Flow) -> None:
        self._add(flow, "selectKey", self._rng.choice(["value.g", "value.h"]))
        flow.rekeyed, flow.is_windowed = True, False

    def _repartition(self, flow: _Flow) -> None:
        flow.repartitions += flow.rekeyed
        flow.has_crossed |= flow.rekeyed
        flow.rekeyed = False

    def _change_timestamps(self, flow: _Flow) -> None:
        unit, shift = self._shape.unit_ms, self._units(3, 50)
        expression, least, most = self._rng.choice(
            [
                (f"timestamp + {shift}", shift, shift),
                (f"timestamp - {shift}", -shift, -shift),
                (f"timestamp - timestamp % {4 * unit}", -4 * unit, 0),
                (f"timestamp - value.num % 5 * {unit}", -4 * unit, 0),
            ]
        )
        self._add(flow, "map", {"timestamp": expression})
        flow.earliest_ms += least
        flow.latest_ms += most
        flow.disorder_ms += most - least
        flow.tumbling_ms = 0

    def _aggregate(self, flow: _Flow) -> str | None:
        """In a way that no order changes. Returns the expression that makes the usual map of its value, if needed."""
        flow.is_table = True
        kind = self._rng.choice(["count", "aggregate", "aggregate", "reduce"])
        fields = _SUMS | {"g": {"min": "value.g"}, "h": {"max": "value.h"}}
        # Only records that have an order may tie.
        top = {"topN": {"count": 3, "by": "value.num" if flow.ordered else "value.id", "value": "value.id"}}
        fields |= [{}, _DISTINCT, {"top": top}][self._names % 3]
        self._add(flow, kind, {"count": {}, "aggregate": {"fields": fields}, "reduce": {"add": _REDUCED}}[kind])
        return _FROM_COUNT if kind == "count" else None

    def _window(self, flow: _Flow) -> None:
        self._prepare(flow, may_resize=True)
        self._repartition(flow)
        # A repartition ahead of this window makes the step before it take its siblings' time.
        flow.by_partition_time = False
        kind, size = self._add_window(flow)
        self._note(f"{kind} window", flow)
        conversion = self._aggregate(flow)
        flow.is_windowed = True
        if flow.repartitions < self._most_repartitions and self._chance(0.2):
            if conversion:
                self._add(flow, "mapValues", conversion)
            self._group(flow, _KEY_GROUP)
            self._note("grouped windows", flow)
            conversion = _FROM_SUMS
        if self._chance(0.7):
            self._suppress_until_closed(flow, kind, size)
        if conversion is _FROM_SUMS:
            self._add(flow, "filter", "value.num != 0")
        if conversion:
            self._add(flow, "mapValues", conversion)

    def _add_window(self, flow: _Flow) -> tuple[str, int]:
        kind = self._rng.choice(["tumbling", "hopping", "sliding", "session"])
        size = self._units(3, 5, 10) if kind in ("sliding", "session") else self._units(6, 12, 30)
        grace = flow.disorder_ms + self._units(0, 0, 0, 2, 10)
        if flow.tumbling_ms and self._chance(0.6):
            kind, size = "tumbling", flow.tumbling_ms * self._rng.choice([1, 1, 3])
            self._add(flow, "window", {kind: f"{size}ms"})
            return kind, size
        part = f"{size // self._rng.choice([2, 3])}ms"
        window: Json = {kind: {"size": f"{size}ms", "advance": part} if kind == "hopping" else f"{size}ms"}
        if kind == "hopping" and self._chance(0.4):
            kind, window = "cumulating", {"cumulate": {"size": f"{size}ms", "step": part}}
        elif kind == "tumbling" and self._chance(0.4):
            kind, window = "offset", window | {"offset": f"-{part}", "timeZone": "Asia/Kolkata"}
        self._add(flow, "window", window | {"grace": f"{grace}ms"})
        return kind, size

    def _suppress_until_closed(self, flow: _Flow, kind: str, size: int) -> None:
        self._add(flow, "suppress", {"untilWindowCloses": {}})
        self._note("untilWindowCloses", flow)
        self._add(flow, "toStream", {})
        flow.is_table = False
        self._hold(flow, 0 if kind == "session" else size)
        flow.tumbling_ms = size if kind == "tumbling" else 0

    def _hold(self, flow: _Flow, disorder_ms: int) -> None:
        flow.by_partition_time = not flow.has_crossed and not self._is_released_at_the_end(flow)
        flow.earliest_ms, flow.disorder_ms = -_HELD_MS, disorder_ms
        flow.punctual = flow.ordered = flow.has_closing = False

    def _is_released_at_the_end(self, flow: _Flow) -> bool:
        """Whether a closing record moves the time of a step here on in every task."""
        closing = self._shape.closing
        reaches = closing is Closing.EVERY_PARTITION or (closing is Closing.ONE_PARTITION and flow.has_crossed)
        return flow.has_closing and reaches

    def _dedupe(self, flow: _Flow) -> None:
        self._prepare(flow, may_resize=True)
        self._repartition(flow)
        self._add(flow, "dedupe", {"id": "value.num % 3", "within": f"{flow.disorder_ms + self._units(5, 20, 50)}ms"})
        self._note("dedupe", flow)

    def _stateful(self, flow: _Flow) -> None:
        self._prepare(flow, may_resize=True)
        self._repartition(flow)
        step: Json = {
            "init": "0",
            "update": "value.num == 7 ? null : (state * 31 + value.id) % 1000003",
            "emit": "value.num == 3 ? [] : [value.merge({'id': previous})]",
        }
        times_out = not flow.disorder_ms and self._chance(0.7)
        if times_out:
            silence = f"[{{'id': state, 'num': state % 10, 'g': key, 'h': {_KEY_GROUP}}}]"
            step["timeout"] = {"after": f"{self._units(3, 10, 30)}ms", "emit": silence}
            self._hold(flow, 0)
            flow.by_partition_time = False
        self._add(flow, "stateful", step)
        self._note("time-out" if times_out else "stateful", flow)

    def _may_sort(self, flow: _Flow) -> bool:
        """Whether its timestamps are the input's own, which are distinct, and every task gets to send the same."""
        is_fresh = "stream" in flow.spec and all("filter" in step for step in flow.steps)
        return is_fresh and (self._most_repartitions > 0 or self._is_released_at_the_end(flow))

    def _sort_and_fold(self, flow: _Flow) -> None:
        rekeys = self._most_repartitions > 0
        if rekeys and self._chance(0.4):
            self._rekey(flow)
            self._add(flow, "repartition", {})
            self._repartition(flow)
            rekeys = self._most_repartitions > 1
        self._add(flow, "sort", {"grace": f"{flow.disorder_ms + self._units(1, 5)}ms"})
        if rekeys:
            self._rekey(flow)
            self._repartition(flow)
        self._note("sort", flow)
        self._add(flow, "reduce", {"add": "value.merge({'id': (acc.id * 31 + value.id) % 1000003})"})
        self._hold(flow, 0)
        flow.is_table, flow.by_partition_time = True, False

    def _combine(self, flow: _Flow, other: _Flow) -> None:
        flow.repartitions = max(flow.repartitions, other.repartitions)
        flow.has_crossed |= other.has_crossed
        flow.earliest_ms = min(flow.earliest_ms, other.earliest_ms)
        flow.latest_ms = max(flow.latest_ms, other.latest_ms)
        flow.disorder_ms = flow.latest_ms - flow.earliest_ms
        flow.tumbling_ms = 0
        flow.punctual &= other.punctual
        flow.ordered = False

    def _merge(self, flow: _Flow) -> None:
        other = self._source(is_table=False)
        ordered = flow.ordered and other.ordered and self._shape.closing is Closing.NOWHERE
        self._add(flow, "merge", [self._finish(other)])
        self._combine(flow, other)
        flow.ordered = ordered
        self._pick({self._window: 3, self._dedupe: 2 * ordered})(flow)

    def _cogroup(self, flow: _Flow) -> None:
        other = self._source(is_table=False)
        for side in (flow, other):
            self._prepare(side)
            self._repartition(side)
        self._combine(flow, other)
        add = {flow.spec["name"]: _ADDED.format(1), self._finish(other): _ADDED.format(1000)}
        kind, size = self._add_window(flow) if self._chance(0.7) else ("", 0)
        self._add(flow, "cogroup", {"init": _NO_SUMS, "add": add} | ({"merge": _MERGED} if kind == "session" else {}))
        self._note("cogroup", flow)
        flow.is_table, flow.is_windowed = True, bool(kind)
        if kind and self._chance(0.7):
            self._suppress_until_closed(flow, kind, size)
        self._add(flow, "mapValues", _FROM_SUMS)

    def _keeps_input_time(self, flow: _Flow) -> bool:
        is_shifted = any("map" in step or "stateful" in step for step in flow.steps) or "from" in flow.spec
        return flow.ordered and flow.punctual and not (is_shifted or flow.earliest_ms or flow.latest_ms)

    def _rekey_at_times(self, flow: _Flow) -> None:
        if flow.repartitions + 1 < self._most_repartitions and self._chance(0.4):
            self._rekey(flow)
            self._add(flow, "repartition", {})
            self._repartition(flow)
        if flow.repartitions < self._most_repartitions and self._chance(0.75):
            self._rekey(flow)
            self._repartition(flow)

    def _expiring_table(self, flow: _Flow) -> None:
        self._rekey_at_times(flow)
        store = {"store": {"ttl": f"{self._units(3, 10, 30)}ms"}}
        kind = self._rng.choice(["toTable", "reduce"])
        self._add(flow, kind, store | ({"add": _REDUCED} if kind == "reduce" else {}))
        self._note("ttl", flow)
        # Across a repartition, `millrace run` sends a tombstone only with this sub-topology's next record.
        flow.is_table, flow.punctual = True, False

    def _join_with_expiring_table(self, flow: _Flow) -> None:
        self._rekey_at_times(flow)
        self._join_with_stored(flow, {"ttl": f"{self._units(3, 10, 30)}ms"}, "ttl")

    def _join_as_of(self, flow: _Flow) -> None:
        self._prepare(flow)
        self._repartition(flow)
        # A record that is ahead of its input has no version yet, unless it has its place among them.
        is_static = flow.latest_ms > 0 and not flow.punctual
        waits = flow.punctual and not flow.disorder_ms and self._chance(0.5)
        grace = {"grace": f"{self._units(1, 5, 10)}ms"} if waits else {}
        if waits and flow.latest_ms > 0:
            is_static = True
        history = 2 * _HELD_MS if waits else -flow.earliest_ms + self._units(1, 20)
        self._join_with_stored(flow, {"history": f"{max(history, 0)}ms"}, "history", grace, is_static=is_static)
        if waits:
            self._hold(flow, 0)

    def _join_with_stored(
        self, flow: _Flow, store: Json, kind: str, options: Json | None = None, *, is_static: bool = False
    ) -> None:
        table = self._source(is_table=True)
        table.spec["table"]["store"] = store
        self._result.topics[-1].is_looked_up = True
        self._result.topics[-1].is_static = is_static
        how = self._rng.choice(["inner", "left"])
        self._join(flow, table, how, options)
        flow.has_closing &= how == "left"
        self._note(f"join with a table that has {kind}", flow)

    def _fork(self, flow: _Flow) -> _Flow:
        """Ends the flow here, and gives it and a second one its records."""
        parent = self._finish(flow)
        flow.spec, flow.steps = {"name": self._name("flow"), "from": parent}, []
        return replace(flow, spec={"name": self._name("flow"), "from": parent}, steps=[])

    def _join_streams(self, flow: _Flow) -> None:
        self._stream_joins += 1
        other = self._fork(flow) if flow.punctual and self._chance(0.15) else self._source(is_table=False)
        for side in (flow, other):
            self._prepare(side)
            self._repartition(side)
        self._combine(flow, other)
        flow.has_closing |= other.has_closing
        disorder = flow.disorder_ms
        # Out of order, a task's own time does not fix which of its last unmatched records it has sent.
        has_known_end = flow.has_crossed or not self._shape.disorder_ms or self._is_released_at_the_end(flow)
        may_hold = has_known_end and disorder <= 12 * self._shape.unit_ms
        how = self._rng.choice(["inner", "left", "outer"]) if may_hold else "inner"
        before, after = (self._units(0, 2, 5, 10) for _ in range(2))
        after = after or self._shape.unit_ms
        grace = disorder + self._units(0, 0, 3)
        within = {"before": f"{before}ms", "after": f"{after}ms"}
        self._join(flow, other, how, {"within": within, "grace": f"{grace}ms"})
        self._note(f"{how} join of streams", flow)
        if how != "inner":
            flow.ends_with_unmatched = not flow.has_closing or self._shape.closing is Closing.NOWHERE
            self._hold(flow, disorder + 2 * (max(before, after) + grace + 1))
        flow.has_closing = False

    def _join(self, flow: _Flow, other: _Flow, how: str, options: Json | None = None) -> None:
        self._add(flow, "join", {"with": self._finish(other), "type": how, "value": _JOINED, **(options or {})})

    def _join_with_table(self, flow: _Flow) -> None:
        if flow.is_windowed or self._chance(0.7):  # Otherwise it is rare that only the table's side is re-keyed.
            self._prepare(flow)
        self._repartition(flow)
        known = len(self._result.topics)
        table = self._side_table()
        if self._chance(0.3):
            may_repartition = table.repartitions < self._most_repartitions
            moves = {self._join_tables: 1.0, self._regroup: may_repartition, self._join_by_foreign_key: may_repartition}
            self._pick(moves)(table)
        for topic in self._result.topics[known:]:
            topic.is_looked_up = True
            # Unless both sides have their places in time, only a table that no longer changes gives one answer.
            topic.is_static = not (flow.punctual and table.punctual)
        sides = {(False, False): "neither side", (True, False): "stream", (False, True): "table"}
        rekeyed = sides.get((flow.has_crossed, table.has_crossed), "both sides")
        how = self._rng.choice(["inner", "left"])
        is_count = bool(table.steps) and table.steps[-1].get("mapValues") == _FROM_COUNT
        if is_count:  # The join then reads the count's own store.
            table.steps.pop()
        self._join(flow, table, how, {"value": _JOINED_WITH_COUNT} if is_count else None)
        flow.repartitions = max(flow.repartitions, table.repartitions)
        flow.has_closing &= how == "left"
        self._note(f"join with a table, {rekeyed} re-keyed", flow)

    def _side_table(self) -> _Flow:
        if self._chance(0.4):
            return self._source(is_table=True)
        flow = self._source(is_table=self._chance(0.4))
        if flow.is_table:
            self._updates(flow)
        return self._to_table(flow, may_resize=False)

    def _updates(self, flow: _Flow) -> None:
        self._add(flow, "toStream", {})
        self._add(flow, "filter", "value != null")
        flow.is_table = False

    def _window_of_updates(self, flow: _Flow) -> None:
        self._updates(flow)
        self._window(flow)

    def _to_table(self, flow: _Flow, *, may_resize: bool = True) -> _Flow:
        self._prepare(flow, may_resize=may_resize)
        self._repartition(flow)
        if flow.ordered and self._chance(0.65):
            self._add(flow, "toTable", {})
            self._note("toTable", flow)
            flow.is_table = True
        elif conversion := self._aggregate(flow):
            self._add(flow, "mapValues", conversion)
        return flow

    def _group(self, flow: _Flow, key: str) -> None:
        self._add(flow, "groupBy", key)
        self._add(flow, "aggregate", {"fields": _SUMS | {"id": _GROUP_IDS[self._names % 3]}})
        flow.repartitions += 1
        flow.has_crossed, flow.ordered = True, False

    def _regroup(self, flow: _Flow) -> None:
        self._group(flow, self._rng.choice(["value.g", "value.h"]))
        self._note("grouped table", flow)
        # Merged updates decide whether a group that is empty now has ever had a row.
        self._add(flow, "filter", "value.num != 0")
        self._add(flow, "mapValues", _FROM_SUMS)

    def _limit_rate(self, flow: _Flow) -> None:
        self._add(flow, "suppress", {"timeLimit": f"{flow.disorder_ms + self._units(2, 10, 30)}ms"})
        self._note("timeLimit", flow)
        flow.punctual = flow.ordered = flow.has_closing = False

    def _join_tables(self, flow: _Flow) -> None:
        other = self._side_table()
        how = self._rng.choice(["inner", "left", "outer"])
        self._join(flow, other, how)
        self._combine(flow, other)
        flow.has_closing &= how != "inner"
        self._note("join of tables", flow)

    def _join_by_foreign_key(self, flow: _Flow) -> None:
        own_size = self._chance(0.5)
        other = self._source(is_table=True, partitions=self._rng.randint(1, 6)) if own_size else self._side_table()
        self._join(flow, other, self._rng.choice(["inner", "left"]), {"foreignKey": "value.g"})
        self._combine(flow, other)
        self._note("foreign-key join", flow)
        flow.repartitions += 1
        flow.has_crossed = True
        flow.punctual = flow.has_closing = False
