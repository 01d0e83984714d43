"""The places where Millrace differs from Kafka Streams on purpose, each kept out of the comparison as narrowly as
can be. docs/parity.md shows them, and cases/ holds both answers."""

from dataclasses import replace
from typing import Any

from tests.parity import catalogue
from tests.parity.analysis import Analysis, analyse, history_of
from tests.parity.case import AGGREGATIONS, Case, Json, step_parts
from tests.parity.engines import Answer, Oracle, Subject


def corrected(case: Case) -> Case:
    """The case to give Kafka Streams, with options for tests/java/parity on the steps that it gets wrong."""
    analysis = analyse(case.flows)
    options = {id(step): _closing_options(step, window) for step, window in analysis.steps}
    # With the cache off, a stream's aggregation and a suppression can name as their old value a row that they never
    # sent, which a later `groupBy` subtracts (TrueOldValues.java).
    for step in analysis.regrouped:
        options[id(step)]["trueOldValues"] = True
    # A session that is one moment long names none, so a later `filter` keeps a row that no longer passes.
    for step, window in analysis.steps:
        if step_parts(step)[0] in AGGREGATIONS and "session" in (window or {}) and _opens_windows(step, analysis):
            options[id(step)]["trueOldValues"] = True
    # A join that one change reaches through both sides names wrong ones too, and loses tombstones (Diamond.java).
    for step, left, right in analysis.diamonds:
        options[id(step)]["diamond"] = {"left": left, "right": right}
    for number, (step, _) in enumerate(analysis.steps):
        if _forgets_partners_early(step):
            options[id(step)]["keptLonger"] = {"store": f"kept-longer-{number}", "by": "1ms"}
        if _ignores_its_grace(step):
            options[id(step)]["unmatchedAfterGrace"] = True
        # A join with history names as its old value a result that may have been only an earlier version.
        if history_of(step.get("join")) and "foreignKey" not in step["join"]:
            options[id(step)]["latestOldValues"] = True
        if _may_sum_fractions(step, case):
            options[id(step)]["exactSums"] = True
    wanted = [(step, options[id(step)]) for step, _ in analysis.steps]
    case = _with_replaced(case, {id(step): [_with_options(step, added)] for step, added in wanted if added})
    return replace(case, flows=_with_kept_deletes(case.flows))


def _with_kept_deletes(part: Any) -> Any:
    """A versioned store forgets a delete that has its row's timestamp (KeptDeletes.java)."""
    if isinstance(part, list):
        return [_with_kept_deletes(each) for each in part]
    if not isinstance(part, dict):
        return part
    inner = {name: _with_kept_deletes(each) for name, each in part.items()}
    return inner | {"store": part["store"] | {"keptDeletes": True}} if history_of(part) else inner


def _opens_windows(step: Json, analysis: Analysis) -> bool:
    return all(step is not second for second, _ in analysis.second_aggregations)


def _closing_options(step: Json, window: Json | None) -> Json:
    """Sessions and sliding windows include their end. Their stores and `untilWindowCloses` act as if they did not."""
    kind, argument = step_parts(step)
    if kind == "suppress" and "untilWindowCloses" in argument and window and _holds_its_end(window):
        return {"waitsLonger": "1ms"}
    if kind != "window" or not _holds_its_end(argument):
        return {}
    gap, size, grace, retention = (_ms(argument, name) for name in ("session", "sliding", "grace", "retention"))
    needed = grace + (gap + 1 if "session" in argument else 2 * size + 2)
    return {"retention": f"{needed}ms"} if retention < needed else {}


def _forgets_partners_early(step: Json) -> bool:
    """Whether it is a join of streams in which one side looks back by the whole of the stores' retention."""
    kind, argument = step_parts(step)
    within = argument.get("within") if kind == "join" else None
    return "0ms" in (within.values() if isinstance(within, dict) else [within])


def _ignores_its_grace(step: Json) -> bool:
    """Whether it is a join of streams that may send a record with null within its grace (UnmatchedAfterGrace.java)."""
    join = step.get("join", {})
    return "within" in join and join.get("type", "inner") != "inner" and _ms(join, "grace") > 0


def _may_sum_fractions(step: Json, case: Case) -> bool:
    """Whether it may add up what Java would hold in doubles."""
    return "fields" in step.get("aggregate", {}) and any(isinstance(each["value"], float) for each in case.records)


def dropping_failed_deletes(subject: Subject) -> Subject:
    """Millrace passes on a tombstone that a step fails on, or that a join cannot use on its way to a table. Kafka
    Streams throws or drops it, and the Java side filters it out. This gives Millrace the same filters."""

    def run(case: Case, commit_seed: int | None = None) -> Answer:
        analysis = analyse(case.flows)
        has_table = any("toTable" in step for step in analysis.on_streams)
        filters = {id(step): (_filter_before(step, has_table), step) for step in analysis.on_streams}
        replacements = {key: [{"filter": keep}, step] for key, (keep, step) in filters.items() if keep}
        return subject(_with_replaced(case, replacements), commit_seed)

    return run


def _filter_before(step: Json, has_table: bool) -> str | None:
    kind, argument = step_parts(step)
    if kind == "set" or (kind == "join" and has_table and "within" not in argument):
        return "value != null"
    expression: str | None
    if kind == "branch":
        expression = "".join(f"({arm['when']}) ? 1 : " for arm in argument if "when" in arm) + "1"
    elif kind == "map":
        expression = argument.get("value")
    else:
        expression = argument if kind in ("mapValues", "flatMapValues") else None
    return expression and f"value != null || size([{expression}]) == 1"


def comparable(case: Case, oracle: Oracle) -> Case:
    """The case, with its input cut just before the first record for which Kafka Streams cannot be corrected."""
    ends = [_first_closed_window(case, oracle), *(_first_overtaken(case, join, oracle) for join in _inner_joins(case))]
    ends += [_first_late_for_others(case, *cogroup, oracle) for cogroup in analyse(case.flows).windowed_cogroups]
    return replace(case, records=case.records[: min(*ends, _first_lost_to_history(case))])


def _first_lost_to_history(case: Case) -> int:
    """The input from which Kafka Streams' versioned stores may forget what is still needed, or refuse it."""
    analysis = analyse(case.flows)
    aggregates = [step["aggregate"] for step, _ in analysis.steps if "aggregate" in step]
    if any(history_of(each) and each.get("add") == catalogue.DELETING["add"] for each in aggregates):
        return 0
    times = [record["timestamp"] for record in case.records]
    reach = min((int(history.removesuffix("ms")) for history in analysis.needed_histories), default=None)
    spans = (max(times[:end]) - min(times[:end]) for end in range(1, len(times) + 1))
    return next((number for number, span in enumerate(spans) if reach is not None and span > reach), len(times))


def _first_late_for_others(case: Case, cogroup: Json, own: str, window_step: Json, oracle: Oracle) -> int:
    """The input that first brings a record to a cogroup's window which only its other inputs have closed.

    Kafka Streams keeps a stream time for each input, and so changes that window again, or starts it anew.
    """
    window = window_step["window"]
    watched = _with_replaced(case, {id(window_step): [{"to": {"topic": f"watched-{own}"}}, window_step]})
    others = [name for name in cogroup["cogroup"]["add"] if name != own]
    readers = [
        {"name": f"watched-{name}", "from": name, "steps": [{"to": {"topic": f"watched-{name}"}}]} for name in others
    ]
    answer = oracle(corrected(replace(watched, flows=[*watched.flows, *readers])))
    times = {f"watched-{name}": 0 for name in [own, *others]}
    for cause in sorted(set(answer.causes)):
        records = [record for each, record in zip(answer.causes, answer.records) if each == cause]
        records = [record for record in records if record["topic"] in times and record["key"] is not None]
        records = [record for record in records if record["value"] is not None or "sliding" not in window]
        shared = max([*times.values(), *(record["timestamp"] for record in records)])
        for record in records:
            own_time = times[record["topic"]] = max(times[record["topic"]], record["timestamp"])
            if own_time < shared and _earliest_closing(record["timestamp"], window) <= shared:
                return cause
    return len(case.records)


def _earliest_closing(timestamp: int, window: Json) -> int:
    """Of the windows that may hold a record."""
    if _holds_its_end(window):
        return _closing_time(timestamp, window)
    hopping = window.get("hopping") or {"size": window["tumbling"], "advance": window["tumbling"]}
    size, advance = _ms(hopping, "size"), _ms(hopping, "advance")
    return _closing_time(max(0, timestamp - size + advance) // advance * advance + size, window)


def _first_closed_window(case: Case, oracle: Oracle) -> int:
    """The input that first updates a closed window of a second aggregation.

    Millrace drops that update as late. To Kafka Streams the window is by then a mere part of the key, and never closes.
    """
    watched = {f"watched-{number}": pair for number, pair in enumerate(analyse(case.flows).second_aggregations)}
    if not watched:
        return len(case.records)
    sinks = {id(step): [step, {"to": {"topic": topic}}] for topic, (step, _) in watched.items()}
    answer = oracle(corrected(_with_replaced(case, sinks)))
    stream_times = dict.fromkeys(watched, 0)
    for cause, update in zip(answer.causes, answer.records):
        if (topic := update["topic"]) in watched:
            stream_times[topic] = max(stream_times[topic], update["timestamp"])
            if stream_times[topic] >= _closing_time(update["window"]["end"], watched[topic][1]):
                return cause
    return len(case.records)


def _inner_joins(case: Case) -> list[Json]:
    """Those by foreign key."""
    joins = [step for step, _ in analyse(case.flows).steps if "foreignKey" in step.get("join", {})]
    return [step for step in joins if step["join"].get("type", "inner") == "inner"]


def _first_overtaken(case: Case, join: Json, oracle: Oracle) -> int:
    """The input that first changes a left row while an answer that may delete its result is on its way.

    Kafka Streams ignores that answer, and may keep the result for ever.
    """
    watched = _with_replaced(case, {id(join): [{"to": {"topic": "watched-left"}}, join]})
    right = {"name": "watched", "from": join["join"]["with"], "steps": [{"to": {"topic": "watched-right"}}]}
    answer = oracle(corrected(replace(watched, flows=[*watched.flows, right])))
    rows: Json = {}
    for cause in sorted(set(answer.causes)):
        updates = [update for each, update in zip(answer.causes, answer.records) if each == cause]
        deletes_right = any(update["topic"] == "watched-right" and update["value"] is None for update in updates)
        changed = set()
        for key, row in ((update["key"], update["value"]) for update in updates if update["topic"] == "watched-left"):
            if row == rows.get(key):
                continue
            if key in changed or (deletes_right and rows.get(key) is not None):
                return cause
            if rows.get(key) is not None:
                changed.add(key)
            rows[key] = row
    return len(case.records)


def _closing_time(end: int, window: Json) -> int:
    return end + _ms(window, "session") + _ms(window, "grace") + _holds_its_end(window)


def _holds_its_end(window: Json) -> bool:
    return "sliding" in window or "session" in window


def _ms(window: Json, name: str) -> int:
    return int(window.get(name, "0ms").removesuffix("ms"))


def _with_options(step: Json, options: Json) -> Json:
    kind, argument = step_parts(step)
    return step | {kind: argument | options}


def _with_replaced(case: Case, replacements: dict[int, list[Json]]) -> Case:
    """`replacements` is by the identity of a step, since two steps may be equal."""

    def rewritten(flow: Json) -> Json:
        steps: list[Json] = []
        for step in flow.get("steps", []):
            for each in replacements.get(id(step), [step]):
                steps.append(each | {"branch": list(map(rewritten, each["branch"]))} if "branch" in each else each)
        return flow | {"steps": steps}

    return replace(case, flows=list(map(rewritten, case.flows))) if replacements else case
