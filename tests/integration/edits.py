"""Random flows, edits of them, and a model of what they must put out that knows nothing of Millrace's rules.

A flow over the stream remembers the values that it was given, for as long as `diff` says that its store is kept. A flow
over the tables remembers nothing: its output must always be its function of all their rows.
"""

import random
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

Json = dict[str, Any]
Table = dict[str, Json]

FUNCTIONS: dict[str, tuple[Json, Callable[[list[int]], Any]]] = {
    "count": ({"count": {}}, len),
    "sum": ({"sum": "value.n"}, sum),
    "max": ({"max": "value.n"}, max),
    "min": ({"min": "value.n"}, min),
    "distinct": ({"countDistinct": "value.n"}, lambda values: len(set(values))),
    "top": ({"topN": {"count": 2, "by": "value.n", "value": "value.n"}}, lambda values: sorted(values)[::-1][:2]),
    "large": ({"count": {}, "where": "value.n > 5"}, lambda values: sum(n > 5 for n in values)),
}
WINDOWS: dict[str, tuple[Json, int, int]] = {  # With the size and the offset.
    "short": ({"tumbling": "4s"}, 4000, 0),
    "long": ({"tumbling": "10s"}, 10_000, 0),
    "offset": ({"tumbling": "4s", "offset": "1s"}, 4000, 1000),
    "day": ({"calendar": "day"}, 86_400_000, 0),
}
STREAM_STEPS = ("count", "reduce", "fields", "fields", "stateful", "cogroup", "toTable")
JOINS = ("", "", "inner", "left", "outer", "inner-by-key", "left-by-key")


@dataclass(frozen=True)
class Flow:
    number: int
    name: str
    on_tables: bool
    step: str  # On the tables it is count, fields, or "" for the join alone.
    store: str = ""
    renamed_from: str = ""
    least: int = 0  # A filter, which reads it from a param.
    scale: int = 1
    group: str = ""
    fields: tuple[tuple[str, str], ...] = ()
    window: str = ""
    join: str = ""
    extras: frozenset[str] = frozenset()  # Steps and options that change no result here.
    tag: str = ""  # What its keys start with in the output. Each new store has its own.

    @property
    def main_store(self) -> str:
        kind = {"fields": "aggregate", "": "join"}.get(self.step, self.step)
        return self.store or f"{self.name}-{kind}"

    def is_sound(self) -> bool:
        if self.on_tables:
            return bool(self.group) if self.step else bool(self.join and self.store)
        return not self.window or self.step in ("count", "reduce", "fields")

    def _store(self) -> Json:
        store: Json = {"name": self.store, "renamedFrom": self.renamed_from}
        if not self.on_tables and not self.window and self.step != "stateful":
            store |= {option: "1000h" for option in ("ttl", "history") if option in self.extras}
        return {"store": {name: value for name, value in store.items() if value}}

    def _join(self) -> Json:
        kind, _, by_key = self.join.partition("-")
        sides = "(left == null ? 0 : left.n) + (right == null ? 0 : right.n)"
        groups = ", ".join(f"'{name}': left == null ? 'none' : left.{name}" for name in "gh")
        join = {"with": "others", "type": kind, "value": f"{{{groups}, 'n': {sides}}}"}
        return {"join": join | ({"foreignKey": "value.other"} if by_key else {}) | ({} if self.step else self._store())}

    def _aggregation(self) -> Json:
        timeout = {"timeout": {"after": "1000h"}} if "ttl" in self.extras else {}
        fields: dict[str, Any] = {"all": {"count": {}}}
        fields |= {name: FUNCTIONS[function][0] for name, function in self.fields}
        arguments: dict[str, Json] = {
            "count": {},
            "toTable": {},
            "fields": {"fields": fields},
            "reduce": {"add": "{'n': acc.n + value.n}"},
            "stateful": {"init": "0", "update": "state + value.n", **timeout},
            "cogroup": {"init": "0", "add": {self.name: "acc + value.n", "nothing": "acc"}},
        }
        return {"aggregate" if self.step == "fields" else self.step: arguments[self.step] | self._store()}

    def render(self, out: str) -> Json:
        steps: list[Json] = []
        if "sort" in self.extras and not self.on_tables:
            steps.append({"sort": {"grace": "0s"}})
        steps += [{"filter": f"value.n >= params.least{self.number}"}, {"set": {"n": f"value.n * {self.scale}"}}]
        if self.join:
            steps.append(self._join())
        if self.step and self.group:
            steps.append({"selectKey" if self.step in ("stateful", "toTable") else "groupBy": f"value.{self.group}"})
        if self.window:
            steps.append({"window": WINDOWS[self.window][0] | {"grace": "2h" if "ttl" in self.extras else "1h"}})
        if self.step:
            steps.append(self._aggregation())
        # A table with a history cannot be suppressed.
        has_history = "history" in self._store()["store"]
        if "suppress" in self.extras and self.step not in ("stateful", "toTable") and not has_history:
            steps.append({"suppress": {"timeLimit": "0s"}})
        key = f"'{self.tag}/' + key" + (" + '/' + string(window.start)" if self.window else "")
        steps += [{"toStream": {}}, {"selectKey": key}, {"to": {"topic": out}}]
        return {"name": self.name, "from": "rows" if self.on_tables else "events", "steps": steps}


class Editor:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.removed: list[Flow] = []
        self._serial = 0

    def _next(self) -> int:
        self._serial += 1
        return self._serial

    def _fields(self) -> tuple[tuple[str, str], ...]:
        return tuple((name, self.random.choice(list(FUNCTIONS))) for name in "xy" if self.random.random() < 0.8)

    def _change(self, flow: Flow) -> Flow:
        choice = self.random.choice
        one_field = dict(flow.fields) | {choice("xyz"): choice(["", *FUNCTIONS])}
        renamed = choice(["", flow.main_store])
        changes: list[Json] = [
            {"least": choice([0, 2, 4])},
            {"scale": choice([1, 2, 3])},
            {"group": choice(["", "g", "h"])},
            {"fields": tuple(sorted((name, function) for name, function in one_field.items() if function))},
            {"extras": flow.extras ^ {choice(["sort", "suppress", "ttl", "history"])}},
            {"store": f"s{self._next()}", "renamed_from": renamed},
            {"name": f"f{self._next()}", "renamed_from": renamed},
            {"renamed_from": ""},
            {"step": choice(("count", "fields", "") if flow.on_tables else STREAM_STEPS)},
            {"join": choice(JOINS)} if flow.on_tables else {"window": choice(["", *WINDOWS])},
        ]
        return replace(flow, **choice(changes))

    def new_flow(self) -> Flow:
        choice, number, on_tables = self.random.choice, self._next(), self.random.random() < 0.5
        flow = Flow(
            number,
            f"f{number}",
            on_tables,
            step=choice(("count", "fields", "fields", "") if on_tables else STREAM_STEPS),
            store=choice(["", f"s{number}"]),
            group=choice(["", "g", "h"]),
            fields=self._fields(),
            window="" if on_tables else choice(["", "", "", *WINDOWS]),
            join=choice(JOINS) if on_tables else "",
            extras=frozenset(extra for extra in ("sort", "suppress", "ttl", "history") if self.random.random() < 0.2),
        )
        return flow if flow.is_sound() else self.new_flow()

    def edit(self, flows: list[Flow]) -> list[Flow]:
        flows, dice = list(flows), self.random.random()
        index = self.random.randrange(len(flows))
        gone = [flow for flow in self.removed if flow.number not in {other.number for other in flows}]
        if dice < 0.2 and len(flows) < 6:
            flows.append(self.new_flow())
        elif dice < 0.3 and len(flows) > 2:
            self.removed.append(replace(flows.pop(index), renamed_from=""))
        elif dice < 0.4 and gone:
            flows.append(self.random.choice(gone))
        elif (changed := self._change(flows[index])).is_sound():
            flows[index] = changed
        return flows


@dataclass
class Memory:
    """Of one store over the stream."""

    shape: tuple[str, str, bool]
    functions: dict[str, str] = field(default_factory=dict)
    values: dict[str, dict[str, list[int]]] = field(default_factory=dict)  # By key, then by field.


class Model:
    def __init__(self) -> None:
        self.rows: Table = {}
        self.others: Table = {}
        self.outputs: dict[str, dict[str, Any]] = defaultdict(dict)  # By tag.
        self._memories: dict[str, Memory] = {}

    def start(self, flow: Flow) -> None:
        """Fails if a store that is kept could not have the right result."""
        if flow.on_tables:
            return
        shape = flow.step, flow.window, bool(flow.group)
        memory = self._memories.setdefault(flow.tag, Memory(shape))
        assert memory.shape == shape, flow
        for name, function in flow.fields if flow.step == "fields" else ():
            before = memory.functions.setdefault(name, function)
            assert before == function or {before, function} == {"count", "large"}, flow

    def take(self, flows: Iterable[Flow], events: list[tuple[str, Json, int]]) -> None:
        """After the tables have had their changes."""
        for flow in flows:
            if flow.on_tables:
                self.outputs[flow.tag] = self._of_tables(flow)
                continue
            for key, value, time in events:
                if value["n"] >= flow.least:
                    self._add(flow, value.get(flow.group, key), value | {"n": value["n"] * flow.scale}, time)

    def _add(self, flow: Flow, key: str, value: Json, time: int) -> None:
        if flow.window:
            _, size, offset = WINDOWS[flow.window]
            key += f"/{(time - offset) // size * size + offset}"
        functions = {"all": "count"} | dict(flow.fields if flow.step == "fields" else ())
        entries = self._memories[flow.tag].values
        entry = entries[key] = {name: entries.get(key, {}).get(name, []) for name in functions}
        for name, function in functions.items():
            entry[name] += [value["n"]] if function != "large" or value["n"] > 5 else []
        results = {name: FUNCTIONS["count" if f == "large" else f][1](entry[name]) for name, f in functions.items()}
        total = sum(entry["all"])
        by_step = {"count": results["all"], "fields": results, "reduce": {"n": total}, "toTable": value}
        self.outputs[flow.tag][key] = by_step.get(flow.step, total)

    def _of_tables(self, flow: Flow) -> dict[str, Any]:
        rows = {key: row | {"n": row["n"] * flow.scale} for key, row in self.rows.items() if row["n"] >= flow.least}
        if flow.join:
            kind, _, by_key = flow.join.partition("-")
            absent: dict[str, Any] = {"g": "none", "h": "none", "n": 0}
            lefts = dict.fromkeys(self.others if kind == "outer" else (), absent) | rows
            pairs = {key: (row, self.others.get(row["other"] if by_key else key)) for key, row in lefts.items()}
            rows = {
                key: {"g": left["g"], "h": left["h"], "n": left["n"] + (right["n"] if right else 0)}
                for key, (left, right) in pairs.items()
                if right or kind != "inner"
            }
        if not flow.step:
            return rows
        groups = defaultdict(list)
        for row in rows.values():
            groups[row[flow.group]].append(row["n"])
        if flow.step == "count":
            return {group: len(values) for group, values in groups.items()}
        return {
            group: {"all": len(values)} | {name: FUNCTIONS[function][1](values) for name, function in flow.fields}
            for group, values in groups.items()
        }

    def differences(self, table: dict[str, Any]) -> dict[str, tuple[Any, Any]]:
        """From the output's last values. A group without rows is absent, and so is a field that was removed."""
        wanted = {f"{tag}/{key}": value for tag, rows in self.outputs.items() for key, value in rows.items()}
        found = {}
        for key, value in table.items():
            if key in wanted and isinstance(value, dict):
                found[key] = {name: value.get(name) for name in wanted[key]}
            elif key in wanted or (value.get("all", 1) if isinstance(value, dict) else value):
                found[key] = value
        return {key: (wanted.get(key), found.get(key)) for key in wanted | found if wanted.get(key) != found.get(key)}
