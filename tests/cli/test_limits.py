"""The limits of docs/limits.md. Up to one the program works, and past it it refuses, in bounded memory and CPU time."""

import json
import subprocess

import pytest

from tests.cli.command import COPY, HEAD, Result, flow, manifest, output_of, save
from tests.harness.paths import MILLRACE

MIB = 1 << 20
OUT = "to: {topic: out}"
CPU_SECONDS = 20


def capped(*arguments, stdin="", memory_mib=256):
    """Past the cap on memory an allocation fails, and past that on time the kernel ends the program."""
    caps = ["prlimit", f"--data={memory_mib * MIB}", f"--cpu={CPU_SECONDS}"]
    done = subprocess.run([*caps, MILLRACE, *arguments], input=stdin, capture_output=True, text=True, timeout=300)
    return Result(done.args, done.returncode, done.stdout, done.stderr)


def run(tmp_path, spec, value, memory_mib=256):
    line = f'{{"key": "k", "timestamp": 100000, "value": {value}}}'
    return capped("run", save(tmp_path, manifest(spec)), "--input", "-", stdin=line, memory_mib=memory_mib)


def check_refused(result, status, words):
    assert (result.returncode, result.stdout) == (status, ""), result.stderr[:2000]
    assert words in result.stderr and len(result.stderr) < 10_000, result.stderr[:2000]


def aliases(first):
    return f"a0: &a0 {first}\n" + "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 10)}]\n" for n in range(30))


def flows(count):
    return "topology:\n" + "".join(f"- {{name: f{n}, stream: {{topic: t{n}}}}}\n" for n in range(count))


def quoted(step, expression):
    return f"{step}: {json.dumps(expression)}"


TOO_MUCH = {
    "size": ("#" * MIB + "\n", "larger than 1 MiB"),
    "values": ("- x\n" * 200_000, "more than 50000 keys and values"),
    "values in brackets": ("[" + "x," * 199_000 + "]", "more than 50000 keys and values"),
    "commas": ("[" + "x," * 500_000 + "]", "brackets, commas and colons"),
    "depth": ("[" * 199_000, "nested more than 48 deep"),
    "brackets": ("[" * MIB, "brackets, commas and colons"),
    "depth by indentation": ("- " * 500_000, "nested more than 48 deep"),
    "documents": ("---\n" * 250_000, "more than 50000 keys and values"),
    "aliases of a list": (aliases("[x]"), "counting each alias in full"),
    "aliases of a text": (aliases("x" * 100_000), "counting each alias in full"),
    "anchors in anchors": ("&a [" * 45 + "x," * 45_000 + "]" * 45, "counting each anchor in full"),
    "unknown fields": (HEAD + "".join(f"  topology{n}: 1\n" for n in range(20_000)), "unknown field"),
    "flows": (manifest(flows(201)), "more than 200 flows"),
    "steps": (manifest(flow(*["filter: value.ok"] * 1000)), "1000 steps"),
    "expression size": (manifest(flow(quoted("filter", " " * 100_000 + "true"))), "over 100000 bytes"),
    "expression depth": (manifest(flow(quoted("filter", "(" * 49_000 + "true" + ")" * 49_000))), "over 250 deep"),
    "pattern size": (manifest(flow(quoted("filter", f"key.matches('{'a' * 10_001}')"))), "over 10000 bytes"),
    "windows": (manifest(flow("window: {hopping: {size: 365d, advance: 1ms}}", "count: {}")), "the limit is 10000"),
}


@pytest.mark.parametrize("name", TOO_MUCH)
def test_a_manifest_past_a_limit(name):
    text, words = TOO_MUCH[name]
    check_refused(capped("validate", "-", stdin=text), 2, words)


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [(["validate", "/dev/zero"], 2, "larger than 1 MiB"), (["run", "-", "--input", "/dev/zero"], 1, "than 64 MiB")],
)
def test_a_file_without_end(arguments, status, words):
    check_refused(capped(*arguments, stdin=manifest(COPY), memory_mib=512), status, words)


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("lists.range(value)", "costs more than the limit"),
        ("cel.bind(l, lists.range(9999), l.all(a, l.all(b, a + b < value)))", "costs more than the limit"),
        ("cel.bind(l, lists.range(9999), l.map(a, l.map(b, value)))", "costs more than the limit"),
        ("cel.bind(v, string(value), " + "cel.bind(v, v + v, " * 40 + "v" + ")" * 41, "costs more than the limit"),
        ("cel.bind(v, value, " + "cel.bind(v, [v, v], " * 40 + "v" + ")" * 41, "a value is over"),
    ],
    ids=["range", "loops", "lists", "text", "shared parts"],
)
def test_an_expression_that_costs_too_much(tmp_path, expression, words):
    check_refused(run(tmp_path, flow(quoted("mapValues", expression), OUT), 10**12, memory_mib=512), 1, words)


def test_a_record_nested_too_deep(tmp_path):
    check_refused(run(tmp_path, flow("filter: value != null", OUT), "[" * 5_000_000), 1, "nests over 256 deep")


ORDER = json.dumps({"items": [{"sku": f"sku-{n}", "price": 2} for n in range(250_000)]})
WITHIN = {
    "most steps": (flow(*["mapValues: value + 1"] * 998, OUT), 0, [998]),
    "deepest expression": (flow(quoted("mapValues", "(" * 240 + "value" + " + 1" * 240 + ")" * 240), OUT), 0, [240]),
    "long list": (flow(quoted("filter", f"value in {list(range(15_000))}"), OUT), 14_999, [14_999]),
    "8 MiB record": (flow(quoted("mapValues", "value.items.map(i, i.price).sum()"), OUT), ORDER, [500_000]),
    "deepest record": (flow("mapValues: size(value.flatten(300))", OUT), "[" * 255 + "7" + "]" * 255, [1]),
    "most windows": (flow("window: {hopping: {size: 10s, advance: 1ms}}", "count: {}", OUT), 0, [1] * 10_000),
}


@pytest.mark.parametrize("name", WITHIN)
def test_an_app_near_a_limit_works(tmp_path, name):
    spec, value, want = WITHIN[name]
    assert [record["value"] for record in output_of(run(tmp_path, spec, value))] == want


NAMED = {
    "application": "applicationId: NAME\n" + COPY,
    "flow": "topology: [{name: NAME, stream: {topic: in}}]",
    "branch": flow("branch: [{name: NAME}]"),
    "step": flow("{name: NAME, repartition: {}}"),
    "store": flow("count: {store: NAME}"),
    "store with options": flow("count: {store: {name: NAME, changelog: false}}"),
    "global table's store": "topology: [{name: g, globalTable: {topic: in, store: NAME}}]",
    "processor's store": "image: shop/app:1\n" + flow("process: {name: mine, stores: [NAME]}"),
    "source": flow(OUT, source="stream: {topic: NAME}"),
    "sink": flow("to: {topic: NAME}"),
    "late topic": flow("window: {tumbling: 1s, late: {topic: NAME}}", "count: {}"),
    "dead letters": "onError: {action: deadLetter, topic: NAME}\n" + COPY,
    "reprocessing": "reprocess: {id: NAME}\n" + COPY,
}


@pytest.mark.parametrize("place", NAMED)
def test_a_name_that_becomes_a_path_or_a_topic_is_checked(place):
    def validate(name):
        return capped("validate", "-", stdin=manifest(NAMED[place].replace("NAME", json.dumps(name))))

    assert validate("Plain_name-1.0").returncode == 0
    for name in ("../up", "..", "a\0b", "x" * 250):
        check_refused(validate(name), 2, "ASCII letters, digits")


def test_names_that_are_too_long_only_together():
    spec = f"applicationId: {'a' * 180}\n" + flow(f"count: {{store: {'s' * 120}}}")
    check_refused(capped("validate", "-", stdin=manifest(spec)), 2, "longer than 249 characters")
