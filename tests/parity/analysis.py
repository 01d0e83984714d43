"""What can be told from a topology alone: the kinds of step it has, and which tables commits cannot affect."""

from dataclasses import dataclass, field, replace
from enum import IntEnum
from itertools import combinations
from typing import Any

from tests.parity import catalogue
from tests.parity.case import AGGREGATIONS, SOURCES, Json, step_parts


class Fixed(IntEnum):
    """How much of a flow's output stays the same when updates are merged and repartition topics drain late."""

    NOTHING = 0
    # The final table, but for groups that came and went between two commits and so never show as zero.
    FINAL_BUT_ZEROS = 1
    # A table's final rows.
    FINAL = 2
    # A stream's records and their order.
    SEQUENCE = 3
    # Those, and their order against all other inputs.
    INTERLEAVING = 4


@dataclass(frozen=True)
class _Shape:
    kind: str
    fixed: Fixed = Fixed.INTERLEAVING
    window: Json | None = None
    rekeyed: bool = False
    last_step: str = ""
    # The aggregations of streams and the suppressions from which this table comes, through tables alone.
    origins: tuple[Json, ...] = ()
    # The sources and repartitions whose partitions it follows.
    sources: frozenset[object] = frozenset()
    # Whether a look-up in this table goes through a suppression.
    suppressed: bool = False
    # The `history` of the table whose versions it has.
    history: str | None = None
    # Whether a join of two streams made its records. That works in slices, which its own inputs may overtake.
    sliced: bool = False

    def at_most(self, fixed: Fixed) -> "_Shape":
        return replace(self, fixed=min(self.fixed, fixed))

    def partitioned(self) -> "_Shape":
        return replace(self.at_most(Fixed.SEQUENCE), rekeyed=False, sources=_new_topic()) if self.rekeyed else self


_KEEPING_VERSIONS = ("filter", "mapValues", "set", "to")


def history_of(argument: Any) -> str | None:
    store = argument.get("store") if isinstance(argument, dict) else None
    return store.get("history") if isinstance(store, dict) else None


def _new_topic() -> frozenset[object]:
    return frozenset([object()])


@dataclass
class Analysis:
    step_kinds: set[str] = field(default_factory=set)
    # The sinks of tables whose final rows cannot depend on merged updates.
    settled_topics: set[str] = field(default_factory=set)
    # The aggregations of streams and the suppressions whose table is grouped again further on, or joined in a diamond
    # that has a suppressed side.
    regrouped: list[Json] = field(default_factory=list)
    # The aggregations of records that had windows already, each with the argument of that window step.
    second_aggregations: list[tuple[Json, Json]] = field(default_factory=list)
    # The joins of two tables with a source in common, each with whether its left and right sides are suppressed.
    diamonds: list[tuple[Json, bool, bool]] = field(default_factory=list)
    # Every step, with the argument of the window step that its input has been through, if any.
    steps: list[tuple[Json, Json | None]] = field(default_factory=list)
    # The steps whose input is a stream.
    on_streams: list[Json] = field(default_factory=list)
    # The histories that a join with a grace, or the aggregate of a grouped table, relies on.
    needed_histories: list[str] = field(default_factory=list)
    # The cogroups in windows, each with the name of its flow and with its window step.
    windowed_cogroups: list[tuple[Json, str, Json]] = field(default_factory=list)


def analyse(flows: list[Json]) -> Analysis:
    walk = _Walk(flows)
    for flow in flows:
        walk.flow(flow["name"])
    return walk.found


def _only_if(condition: bool, fixed: Fixed) -> Fixed:
    return fixed if condition else Fixed.NOTHING


class _Walk:
    def __init__(self, flows: list[Json]) -> None:
        self.found = Analysis()
        self._specs = {flow["name"]: flow for flow in flows}
        self._shapes: dict[str, _Shape] = {}

    def flow(self, name: str) -> _Shape:
        if name not in self._shapes:
            spec = self._specs[name]
            kind = next(kind for kind in ("from", *SOURCES) if kind in spec)
            self.found.step_kinds.add(f"start: {kind}")
            source = _Shape(kind, sources=_new_topic(), history=history_of(spec[kind]))
            self._steps(self.flow(spec["from"]) if kind == "from" else source, spec)
        return self._shapes[name]

    def _steps(self, shape: _Shape, spec: Json) -> None:
        for number, step in enumerate(spec.get("steps", [])):
            kind, argument = step_parts(step)
            if kind == "cogroup" and shape.last_step == "window":
                self.found.windowed_cogroups.append((step, spec["name"], spec["steps"][number - 1]))
            self.found.step_kinds.add(self._label(shape, kind, argument))
            if kind in AGGREGATIONS and shape.window and shape.last_step != "window":
                self.found.second_aggregations.append((step, shape.window))
            self.found.steps.append((step, shape.window))
            if shape.kind == "stream":
                self.found.on_streams.append(step)
            origins = self._origins(shape, step)
            suppressed = self._is_suppressed(shape, kind, argument)
            history = shape.history if kind in _KEEPING_VERSIONS else history_of(argument)
            if kind == "join" and "grace" in argument and (waited_for := self.flow(argument["with"]).history):
                self.found.needed_histories.append(waited_for)
            if kind in AGGREGATIONS and shape.kind == "table" and history:
                self.found.needed_histories.append(history)
            shape = (
                self._cogroup(shape, argument, spec["name"]) if kind == "cogroup" else self._step(shape, kind, argument)
            )
            # Which changes its history drops, or takes for the latest, depends on when each side's come.
            if kind == "join" and history:
                shape = shape.at_most(Fixed.NOTHING)
            shape = replace(shape, last_step=kind, origins=origins, suppressed=suppressed, history=history)
        self._shapes[spec["name"]] = shape

    def _cogroup(self, shape: _Shape, argument: Json, own: str) -> _Shape:
        inputs = [(shape if name == own else self.flow(name)).partitioned() for name in argument["add"]]
        fixed = _only_if(all(each.fixed is Fixed.INTERLEAVING for each in inputs), Fixed.FINAL)
        if any((one.sliced or other.sliced) and one.sources & other.sources for one, other in combinations(inputs, 2)):
            fixed = Fixed.NOTHING
        sources = frozenset[object]().union(*(each.sources for each in inputs))
        return replace(shape, kind="table", fixed=fixed, rekeyed=False, sources=sources)

    def _origins(self, shape: _Shape, step: Json) -> tuple[Json, ...]:
        kind, argument = step_parts(step)
        if kind in AGGREGATIONS:
            self.found.regrouped += shape.origins
            return (step,) if shape.kind == "stream" else ()
        if kind == "suppress":
            return (*shape.origins, step)
        if kind == "join" and shape.kind == "table":
            other = self.flow(argument["with"])
            if "foreignKey" not in argument and shape.sources & other.sources:
                self.found.diamonds.append((step, shape.suppressed, other.suppressed))
                if shape.suppressed or other.suppressed:
                    self.found.regrouped += shape.origins + other.origins
            return shape.origins + other.origins
        return () if kind == "toStream" else shape.origins

    def _is_suppressed(self, shape: _Shape, kind: str, argument: Any) -> bool:
        if kind == "join" and shape.kind == "table":
            is_looked_through = not {"foreignKey", "store"} & argument.keys()
            return is_looked_through and (shape.suppressed or self.flow(argument["with"]).suppressed)
        return kind == "suppress" or (shape.suppressed and kind in ("filter", "mapValues", "set", "to"))

    def _label(self, shape: _Shape, kind: str, argument: Any) -> str:
        subject = f"{'windowed ' if shape.window else 'versioned ' if shape.history else ''}{shape.kind}"
        if kind == "join":
            other = "foreign key" if "foreignKey" in argument else self.flow(argument["with"]).kind
            if self.flow(argument["with"]).history:
                other = f"versioned {other}{', with grace' if 'grace' in argument else ''}"
            return f"{subject}: {argument.get('type', 'inner')} join, {other}"
        if kind == "aggregate" and "fields" in argument:
            kind = "fields"
        if kind == "suppress":
            kind = f"suppress {next(iter(argument))}"
        if shape.window and shape.last_step == "window":
            subject = f"{next(iter(shape.window))} window"
        return f"{subject}: {kind}"

    def _step(self, shape: _Shape, kind: str, argument: Any) -> _Shape:
        match kind:
            case "selectKey" | "flatMap":
                return replace(shape, window=None, rekeyed=True)
            case "map" if "key" in argument:
                return replace(shape, window=None, rekeyed=True)
            case "groupBy" | "repartition":
                return replace(shape, rekeyed=True).partitioned()
            case "window":
                return replace(shape, window=argument)
            case "toStream":
                return replace(shape, kind="stream", fixed=Fixed.NOTHING)
            case "toTable":
                return replace(shape.partitioned(), kind="table")
            case "count" | "reduce" | "aggregate":
                return replace(shape.partitioned(), kind="table", fixed=_after_aggregation(shape, kind, argument))
            case "suppress":
                return shape.at_most(_only_if(_holds_final_results(shape, argument), Fixed.FINAL))
            case "filter" if argument == catalogue.NOT_ZERO and shape.fixed is Fixed.FINAL_BUT_ZEROS:
                return replace(shape, fixed=Fixed.FINAL)
            case "mapValues" if shape.fixed is Fixed.FINAL_BUT_ZEROS:
                return shape.at_most(Fixed.NOTHING)
            case "merge":
                inputs = [shape, *map(self.flow, argument)]
                fixed = _only_if(all(each.fixed is Fixed.INTERLEAVING for each in inputs), Fixed.INTERLEAVING)
                sources = shape.sources.union(*(each.sources for each in inputs))
                rekeyed, sliced = any(each.rekeyed for each in inputs), any(each.sliced for each in inputs)
                return replace(shape, fixed=fixed, rekeyed=rekeyed, sources=sources, sliced=sliced)
            case "join":
                other = self.flow(argument["with"])
                added = _new_topic() if "foreignKey" in argument else other.partitioned().sources
                joined = replace(_after_join(shape, other), sliced=shape.sliced or other.kind == "stream")
                if other.kind == "table" and "grace" in argument:  # It sends what has waited in slices.
                    joined = joined.at_most(Fixed.SEQUENCE)
                return joined if other.kind == "globalTable" else replace(joined, sources=joined.sources | added)
            case "branch":
                for arm in argument:
                    self._steps(shape, arm)
            case "to" if shape.kind == "table" and shape.fixed >= Fixed.FINAL:
                self.found.settled_topics.add(argument["topic"])
        return shape


def _after_aggregation(shape: _Shape, kind: str, argument: Json) -> Fixed:
    if shape.kind == "stream":
        return _only_if(shape.fixed >= Fixed.SEQUENCE, Fixed.FINAL)
    invertible = kind == "count" or argument.get("add") == catalogue.SUM["add"]
    return _only_if(invertible and shape.fixed >= Fixed.FINAL, Fixed.FINAL_BUT_ZEROS)


def _holds_final_results(shape: _Shape, suppression: Json) -> bool:
    """Whether the same windows end up closed. Steps in between, and merging sessions, hide times from a suppression."""
    follows_aggregation = shape.last_step in AGGREGATIONS
    return "untilWindowCloses" in suppression and follows_aggregation and "session" not in (shape.window or {})


def _after_join(left: _Shape, right: _Shape) -> _Shape:
    if left.kind == "table":
        # A windowed table is looked up in a store that forgets, so the moment of the look-up matters.
        return left.at_most(_only_if(min(left.fixed, right.fixed) >= Fixed.FINAL and not left.window, Fixed.FINAL))
    if right.kind != "globalTable":
        left, right = left.partitioned(), right.partitioned()
    return left.at_most(_only_if(min(left.fixed, right.fixed) is Fixed.INTERLEAVING, Fixed.INTERLEAVING))
