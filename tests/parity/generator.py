"""Random, well-typed topologies. The same seed always gives the same case."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from random import Random

from tests.parity import catalogue
from tests.parity.case import Case, Json
from tests.parity.catalogue import ROW, SCALAR, Type
from tests.parity.inputs import Topic, random_records

STREAM, TABLE, GLOBAL_TABLE = "stream", "table", "globalTable"
# Once a topology has this many steps, flows stop growing, since joins and windows multiply the records.
_STEP_BUDGET = 12
# Longer than any input lasts.
_LONG_HISTORY_MS = 10_000


@dataclass
class _Flow:
    """A flow as far as it has been generated, and what its last step gives."""

    spec: Json
    kind: str
    type: Type
    window: Json | None = None
    # Whether every record comes from windows of one grace period, so that they can be held until those close.
    closes: bool = False
    # The `history` of the table whose versions it has.
    history_ms: int | None = None
    # Kafka Streams throws on a look-up in the windows of a cogroup.
    can_be_read: bool = True
    used: bool = False
    steps: list[Json] = field(default_factory=list)

    @property
    def name(self) -> str:
        return str(self.spec["name"])


def generate(seed: int) -> Case:
    generator = _Generator(Random(seed))
    return Case(f"seed-{seed}", generator.topology(), random_records(generator.rng, generator.topics))


class _Generator:
    def __init__(self, rng: Random) -> None:
        self.rng = rng
        self.topics: list[Topic] = []
        self._specs: list[Json] = []
        self._finished: list[_Flow] = []
        self._names = 0
        self._steps = 0

    def topology(self) -> list[Json]:
        for _ in range(self.rng.choice([1, 1, 2, 2, 3])):
            flow = self._start(self.rng.choice([STREAM, STREAM, TABLE]))
            self._grow(flow, self.rng.randint(1, 5))
        for flow in self._finished:
            self._add_sink(flow)
        self._move_a_source_last()
        return self._specs

    def _chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def _name(self, prefix: str) -> str:
        self._names += 1
        return f"{prefix}{self._names}"

    def _store(self, probability: float) -> Json:
        return {"store": self._name("store")} if self._chance(probability) else {}

    def _table_store(self, flow: _Flow, probability: float, *, may_drop: bool = True) -> Json:
        """For the step that makes `flow` a table. With `may_drop`, changes may be too late for its history."""
        flow.history_ms = None
        if flow.window or not self._chance(0.25):
            return self._store(probability)
        return self._versioned_store(flow, self.rng.choice([0, 2, 6, 15, _LONG_HISTORY_MS]) if may_drop else None)

    def _versioned_store(self, flow: _Flow, history_ms: int | None) -> Json:
        flow.history_ms = _LONG_HISTORY_MS if history_ms is None else history_ms
        return {"store": {"name": self._name("store"), "history": f"{flow.history_ms}ms"}}

    def _duration(self, *choices: int) -> str:
        return f"{self.rng.choice(choices)}ms"

    def _add(self, flow: _Flow, kind: str, argument: object) -> None:
        self._steps += 1
        flow.steps.append({kind: argument, "name": self._name("step")})

    def _start(self, kind: str) -> _Flow:
        earlier = [flow for flow in self._finished if flow.kind == kind and flow.window is None]
        if kind != GLOBAL_TABLE and self._chance(0.3):
            earlier += [flow for flow in self._finished if flow.kind == kind and flow.window]
        if earlier and kind != GLOBAL_TABLE and self._chance(0.6):
            parent = self.rng.choice(earlier)
            parent.used = True
            return replace(parent, spec={"name": self._name("flow"), "from": parent.name}, steps=[], used=False)
        return self._source(kind)

    def _source(self, kind: str) -> _Flow:
        value_type = self.rng.choice([SCALAR, ROW])
        value_format = "json" if value_type is ROW else self.rng.choice(["json", "string", "string", "long"])
        count = 2 if kind == STREAM and self._chance(0.1) else 1
        topics = [Topic(self._name("in"), value_type, value_format) for _ in range(count)]
        self.topics += topics
        source: Json = {"topic": [topic.name for topic in topics] if count > 1 else topics[0].name}
        if value_format != "json":
            source["value"] = value_format
        if value_type is ROW and kind != GLOBAL_TABLE and self._chance(0.15):
            source["timestamp"] = catalogue.ROW_TIMESTAMP
        flow = _Flow({"name": self._name("flow"), kind: source}, kind, value_type)
        if kind != STREAM:
            source |= self._table_store(flow, 0.3) if kind == TABLE else self._store(0.3)
        return flow

    def _grow(self, flow: _Flow, steps: int) -> None:
        """Adds random steps, perhaps ending with a branch, and then puts the flow in the topology."""
        self._extend(flow, steps)
        if flow.kind == STREAM and self._chance(0.15):
            self._branch(flow)
        else:
            self._finish(flow)

    def _extend(self, flow: _Flow, steps: int) -> None:
        for _ in range(steps):
            if self._steps < _STEP_BUDGET:
                moves = self._stream_moves(flow) if flow.kind == STREAM else self._table_moves(flow)
                self.rng.choices(list(moves), list(moves.values()))[0](flow)

    def _finish(self, flow: _Flow) -> _Flow:
        flow.spec["steps"] = flow.steps
        self._specs.append(flow.spec)
        self._finished.append(flow)
        return flow

    def _add_sink(self, flow: _Flow) -> None:
        sink = {"to": {"topic": self._name("out")}}
        if not flow.used:
            flow.steps.append(sink)
        elif flow.kind != GLOBAL_TABLE and self._chance(0.3):
            # A branch's flow is not in the list, so its reader goes last.
            after = self._specs.index(flow.spec) if flow.spec in self._specs else len(self._specs) - 1
            reader = {"name": self._name("flow"), "from": flow.name, "steps": [sink]}
            self._specs.insert(self.rng.randint(after + 1, len(self._specs)), reader)

    def _move_a_source_last(self) -> None:
        """Uses a flow before its definition. Only a bare source can move without reordering the DSL's calls."""
        bare = [spec for spec in self._specs if "from" not in spec and not spec["steps"]]
        if bare and self._chance(0.3):
            self._specs.append(self._specs.pop(self._specs.index(self.rng.choice(bare))))

    def _stream_moves(self, flow: _Flow) -> dict[Callable[[_Flow], None], float]:
        plain = flow.window is None
        return {
            self._filter: 2,
            self._map_values: 2,
            self._set: flow.type is ROW,
            self._select_key: 2 if plain else 8,
            self._map: 2,
            self._flat_map_values: 1,
            self._flat_map: 1,
            self._peek: 0.5,
            self._repartition: 1,
            self._merge: 2 * plain,
            self._to_table: 2,
            self._aggregate_stream: 3,
            self._aggregate_windows: 10 * plain,
            self._cogroup: 2 * plain,
            self._cogroup_windows: 3 * plain,
            self._join_stream: 5 * plain,
            self._join_as_of: 3 * plain,
            self._join_stream_to_table: 3,
            self._join_global_table: 2,
        }

    def _table_moves(self, flow: _Flow) -> dict[Callable[[_Flow], None], float]:
        return {
            self._filter: 3,
            self._map_values: 2,
            self._set: flow.type is ROW,
            self._to_stream: 3,
            self._aggregate_table: 3,
            self._suppress_by_time: 1.5 * (flow.history_ms is None),
            self._suppress_until_closed: 5 * flow.closes,
            self._join_table: 4 * flow.can_be_read,
            self._join_by_foreign_key: 4 * (flow.window is None),
        }

    def _predicate(self, flow: _Flow) -> str:
        if flow.window and self._chance(0.3):
            return catalogue.WINDOW_PREDICATE
        return self.rng.choice(catalogue.PREDICATES[flow.type])

    def _key(self, flow: _Flow) -> str:
        return catalogue.WINDOW_KEY if flow.window and self._chance(0.3) else self.rng.choice(catalogue.KEYS[flow.type])

    def _mapper(self, flow: _Flow) -> str:
        if flow.window and flow.type is SCALAR and self._chance(0.3):
            return catalogue.WINDOW_MAPPER
        text, flow.type = self.rng.choice(catalogue.MAPPERS[flow.type])
        return text

    def _convert(self, flow: _Flow, wanted: Type) -> None:
        if flow.type is not wanted:
            self._add(flow, "mapValues", catalogue.CONVERSIONS[flow.type, wanted])
            flow.type = wanted

    def _filter(self, flow: _Flow) -> None:
        self._add(flow, "filter", self._predicate(flow))

    def _map_values(self, flow: _Flow) -> None:
        self._add(flow, "mapValues", self._mapper(flow))

    def _set(self, flow: _Flow) -> None:
        self._add(flow, "set", self.rng.choice(catalogue.SETTERS))

    def _peek(self, flow: _Flow) -> None:
        self._add(flow, "peek", "key")

    def _repartition(self, flow: _Flow) -> None:
        self._add(flow, "repartition", {})

    def _select_key(self, flow: _Flow) -> None:
        self._add(flow, "selectKey", self._key(flow))
        flow.window, flow.closes = None, False

    def _map(self, flow: _Flow) -> None:
        wanted = self.rng.sample(["key", "value", "timestamp"], self.rng.randint(1, 3))
        parts = {"key": self._key(flow)} if "key" in wanted else {}
        if "value" in wanted:
            parts["value"] = self._mapper(flow)
        if "timestamp" in wanted:
            parts["timestamp"] = self.rng.choice(catalogue.TIMESTAMPS)
        if "key" in wanted:
            flow.window, flow.closes = None, False
        self._add(flow, "map", parts)

    def _flat_map_values(self, flow: _Flow) -> None:
        self._add(flow, "flatMapValues", self.rng.choice(catalogue.LISTS[flow.type]))

    def _flat_map(self, flow: _Flow) -> None:
        of_keys = {"each": catalogue.KEY_LIST, "key": "item", "value": "value"}
        of_values = {"each": self.rng.choice(catalogue.LISTS[flow.type]), "key": self._key(flow), "value": "item"}
        self._add(flow, "flatMap", self.rng.choice([of_keys, of_values]))
        flow.window, flow.closes = None, False

    def _to_stream(self, flow: _Flow) -> None:
        self._add(flow, "toStream", {})
        flow.kind, flow.closes, flow.history_ms, flow.can_be_read = STREAM, False, None, True

    def _to_table(self, flow: _Flow) -> None:
        self._add(flow, "toTable", self._table_store(flow, 0.4))
        flow.kind = TABLE

    def _branch(self, flow: _Flow) -> None:
        arms = [replace(flow, spec={"name": self._name("arm")}, steps=[]) for _ in range(self.rng.randint(2, 3))]
        for arm in arms:
            if arm is not arms[-1] or self._chance(0.3):
                arm.spec["when"] = self._predicate(flow)
            self._extend(arm, self.rng.randint(0, 2))
            arm.spec["steps"] = arm.steps
        self._add(flow, "branch", [arm.spec for arm in arms])
        self._specs.append(flow.spec | {"steps": flow.steps})
        self._finished += arms

    def _other(self, kind: str, window: Json | None = None) -> _Flow:
        """A finished flow for a merge or a join: an earlier one, or a new one of that kind and in those windows."""
        earlier = [flow for flow in self._finished if (flow.kind, flow.window) == (kind, window) and flow.can_be_read]
        other = self.rng.choice(earlier) if earlier and self._chance(0.4) else self._finish(self._new(kind, window))
        other.used = True
        return other

    def _new(self, kind: str, window: Json | None) -> _Flow:
        if kind == GLOBAL_TABLE:
            return self._source(kind)
        flow = self._start(STREAM if window else kind)
        self._extend(flow, self.rng.choice([0, 0, 0, 1, 1, 2]))
        if flow.kind == TABLE and (kind == STREAM or flow.window != window or not flow.can_be_read):
            self._to_stream(flow)
        if flow.window and flow.window != window:
            self._select_key(flow)
        if window and not flow.window:
            self._aggregate_windows(flow, window)
        if flow.kind != kind:
            self._to_table(flow)
        return flow

    def _merge(self, flow: _Flow) -> None:
        names = [self._reader_of(self._other(STREAM), flow.type) for _ in range(self.rng.choice([1, 1, 2]))]
        self._add(flow, "merge", names)

    def _reader_of(self, other: _Flow, wanted: Type) -> str:
        """A flow of its own, since Kafka Streams cannot merge one stream object twice."""
        other.used = True
        reader = replace(other, spec={"name": self._name("flow"), "from": other.name}, steps=[])
        self._convert(reader, wanted)
        if not reader.steps:
            self._peek(reader)
        return self._finish(reader).name

    def _group(self, flow: _Flow) -> None:
        how = self.rng.choice(["groupBy", "groupByKey", "implied"])
        if how == "groupBy" and not flow.window:
            self._add(flow, how, self._key(flow))
        elif how == "groupByKey":
            self._add(flow, how, {})

    def _aggregation(self, flow: _Flow, kind: str, parts: list[str]) -> None:
        """Adds the aggregation itself, with those of its functions that this kind of grouping takes."""
        functions: Json = {}
        if kind == "fields":
            kind, functions = "aggregate", {"fields": self.rng.choice(catalogue.FIELDS)}
        elif kind == "reduce":
            reducer = self.rng.choice(catalogue.REDUCERS[flow.type])
            functions = {part: reducer[part] for part in parts if part in reducer}
        else:
            aggregator = self.rng.choice(catalogue.AGGREGATORS[flow.type])
            functions = {part: aggregator[part] for part in ["init", *parts]} if kind == "aggregate" else {}
            flow.type = SCALAR
        # With history, Kafka Streams loses records behind an aggregate's deletion, and a table's late changes.
        if functions.get("add") == catalogue.DELETING["add"]:
            store, flow.history_ms = self._store(0.6), None
        else:
            store = self._table_store(flow, 0.6, may_drop=flow.kind == STREAM)
        self._add(flow, kind, store | functions)
        flow.kind = TABLE

    def _stream_aggregation_kind(self, flow: _Flow) -> str:
        kind = self.rng.choice(["count", "reduce", "aggregate", "aggregate", "fields"])
        if kind == "fields":
            # Kafka Streams has no `fields`, and so no answer on what they make of a tombstone.
            self._convert(flow, ROW)
            self._add(flow, "filter", catalogue.NOT_NULL)
        return kind

    def _aggregate_stream(self, flow: _Flow) -> None:
        kind = self._stream_aggregation_kind(flow)
        self._group(flow)
        self._aggregation(flow, kind, ["add"])

    def _aggregate_windows(self, flow: _Flow, window: Json | None = None) -> None:
        window = window or self._window()
        kind = self._stream_aggregation_kind(flow)
        self._group(flow)
        self._add(flow, "window", window)
        flow.window, flow.closes = window, True
        self._aggregation(flow, kind, ["add", "merge"] if "session" in window else ["add"])

    def _cogroup_windows(self, flow: _Flow) -> None:
        window = self._window()
        self._cogroup(flow, window | {"grace": "50ms"} if self._chance(0.4) else window)

    def _cogroup(self, flow: _Flow, window: Json | None = None) -> None:
        self._convert(flow, SCALAR)
        others = [self._reader_of(self._other(STREAM), SCALAR) for _ in range(self.rng.choice([0, 1, 1, 2]))]
        # Kafka Streams takes windows for versioned if all their inputs come from such tables.
        if window or not others:
            others.append(self._reader_of(self._finish(self._source(STREAM)), SCALAR))
        inputs = [flow.name, *others]
        self.rng.shuffle(inputs)
        functions: Json = {"init": catalogue.TRACE["init"]}
        functions["add"] = {name: catalogue.TRACE[self.rng.choice(["add", "subtract"])] for name in inputs}
        if window:
            self._add(flow, "window", window)
            functions |= {"merge": catalogue.TRACE["merge"]} if "session" in window else {}
        else:
            self._group(flow)
        flow.kind, flow.window, flow.closes = TABLE, window, window is not None
        flow.can_be_read = window is None
        self._add(flow, "cogroup", self._table_store(flow, 0.6) | functions)

    def _window(self) -> Json:
        size = self.rng.choice([1, 2, 4, 5, 10, 20])
        hopping = {"size": f"{size}ms", "advance": f"{self.rng.randint(max(1, size // 4), size)}ms"}
        kind = self.rng.choice(["tumbling", "hopping", "sliding", "session"])
        window: Json = {kind: hopping if kind == "hopping" else f"{size}ms"}
        if self._chance(0.7):
            window["grace"] = self._duration(0, 1, 3, 6, 15, 50)
        if self._chance(0.2):
            window["retention"] = self._duration(100, 1000)
        return window

    def _aggregate_table(self, flow: _Flow) -> None:
        self._add(flow, "groupBy", self._key(flow))
        self._aggregation(flow, self.rng.choice(["count", "reduce", "aggregate"]), ["add", "subtract"])
        if flow.type is SCALAR and self._chance(0.4):
            self._add(flow, "filter", catalogue.NOT_ZERO)

    def _suppress_by_time(self, flow: _Flow) -> None:
        self._add(flow, "suppress", {"timeLimit": self._duration(0, 1, 3, 8, 20)})

    def _suppress_until_closed(self, flow: _Flow) -> None:
        self._add(flow, "suppress", {"untilWindowCloses": {}})

    def _join(self, flow: _Flow, other: _Flow, types: list[str], options: Json) -> None:
        joiners = catalogue.joiners(flow.type, other.type)
        if flow.kind == STREAM and flow.type is other.type:  # Kafka Streams gives a table's joiner no key.
            joiners.append((catalogue.KEYED_JOINER, flow.type))
        value, flow.type = self.rng.choice(joiners)
        self._add(flow, "join", {"with": other.name, "type": self.rng.choice(types), **options, "value": value})

    def _join_stream(self, flow: _Flow) -> None:
        spans = (0, 1, 3, 5, 10)
        uneven = {"before": self._duration(*spans), "after": self._duration(*spans)}
        options: Json = {"within": uneven if self._chance(0.4) else self._duration(*spans)}
        if self._chance(0.7):
            options["grace"] = self._duration(0, 1, 4, 10, 50)
        self._join(flow, self._other(STREAM), ["inner", "left", "outer"], options | self._store(0.2))

    def _join_stream_to_table(self, flow: _Flow) -> None:
        self._join_with_table(flow, self._other(TABLE, flow.window))

    def _join_as_of(self, flow: _Flow) -> None:
        table = self._source(TABLE)
        table.spec[TABLE] |= self._versioned_store(table, self.rng.choice([3, 10, 30, None, None, None]))
        for _ in range(self.rng.choice([0, 0, 1, 2])):
            self.rng.choice([self._filter, self._map_values])(table)
        table.used = True
        self._join_with_table(flow, self._finish(table))

    def _join_with_table(self, flow: _Flow, table: _Flow) -> None:
        # With a shorter history, Kafka Streams may forget a version while its record waits.
        waits = table.history_ms == _LONG_HISTORY_MS and self._chance(0.7)
        if waits:  # Its buffer throws on a null key.
            self._add(flow, "filter", catalogue.HAS_KEY)
        self._join(flow, table, ["inner", "left"], {"grace": self._duration(0, 1, 4, 10, 30)} if waits else {})

    def _join_global_table(self, flow: _Flow) -> None:
        self._join(flow, self._other(GLOBAL_TABLE), ["inner", "left"], {"key": self._key(flow)})

    def _join_table(self, flow: _Flow) -> None:
        other = self._other(TABLE, flow.window)
        self._join(flow, other, ["inner", "left", "outer"], self._table_store(flow, 0.3))
        flow.closes = flow.closes and other.closes

    def _join_by_foreign_key(self, flow: _Flow) -> None:
        options = {"foreignKey": self._key(flow)} | self._table_store(flow, 0.3)
        self._join(flow, self._other(TABLE), ["inner", "left"], options)
