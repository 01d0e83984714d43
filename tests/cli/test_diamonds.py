"""Joins of two tables that come from one source, against the rows that the source ends with."""

from random import Random

import pytest

from tests.cli.command import manifest, millrace, output_of, save, to_lines

PAIR = "'(left == null ? 0 : left) * 10 + (right == null ? 0 : right)'"


def same(number):
    return number


def odd(number):
    return number if number % 2 else None


def small(number):
    return number if number < 5 else None


# The steps that make a side from `rows`, and what they make of a row.
SIDES = {
    "itself": ("[]", same),
    "odd": ("[{filter: value % 2 == 1}]", odd),
    "small": ("[{filter: value < 5}]", small),
    "mapped": ("[{mapValues: 9 - value}]", lambda number: 9 - number),
    "copied": ("[{toStream: {}}, {toTable: {}}]", same),
    "suppressed": ("[{suppress: {timeLimit: 3ms}}]", same),
    "joined": ("[{join: {with: rows, value: left + right}}]", lambda number: 2 * number),
    "stored": ("[{join: {with: rows, value: left + right, store: STORE}}]", lambda number: 2 * number),
}
DIAMONDS = [
    *[("itself", right) for right in SIDES],
    *[(left, "itself") for left in ("odd", "copied", "suppressed", "stored")],
    ("odd", "small"),
    ("joined", "joined"),
    ("suppressed", "suppressed"),
]


@pytest.mark.parametrize("how", ["inner", "left", "outer"])
@pytest.mark.parametrize(("left", "right"), DIAMONDS)
def test_a_diamond_ends_with_each_row_once(tmp_path, left, right, how):
    rng = Random(f"{left} {right} {how}")
    records = [
        {"key": rng.choice("abcdef"), "value": rng.choice([*range(1, 9), None, None, None]), "timestamp": time}
        for time in range(80)
    ]
    want = {}
    for key, row in {record["key"]: record["value"] for record in records}.items():
        one, other = (row and SIDES[side][1](row) for side in (left, right))
        if {"inner": one and other, "left": one, "outer": one or other}[how]:
            want[key] = (one or 0) * 10 + (other or 0)

    def final_table(steps, *flags):
        spec = f"""
        topology:
          - {{name: rows, table: {{topic: in}}}}
          - {{name: one, from: rows, steps: {SIDES[left][0].replace("STORE", "one")}}}
          - {{name: other, from: rows, steps: {SIDES[right][0].replace("STORE", "other")}}}
          - name: both
            from: one
            steps: [{{join: {{with: other, type: {how}, value: {PAIR}}}}}, {steps} {{to: {{topic: out}}}}]
        """
        run = millrace(
            "run", save(tmp_path, manifest(spec)), "--input", "-", "--drain", *flags, stdin=to_lines(records)
        )
        last = {record["key"]: record["value"] for record in output_of(run)}
        return {key: value for key, value in last.items() if value and value != {"rows": 0, "total": 0}}

    assert final_table("") == want
    totals = """{groupBy: "'all'"}, {aggregate: {fields: {rows: {count: {}}, total: {sum: value}}}},"""
    for flags in ([], ["--commit-seed", 2, "--restarts"]):
        assert final_table(totals, *flags) == (
            {"all": {"rows": len(want), "total": sum(want.values())}} if want else {}
        )
