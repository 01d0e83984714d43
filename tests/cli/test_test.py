"""`millrace test`."""

from xml.etree import ElementTree

import pytest

from tests.cli.command import flow, from_lines, manifest, millrace, save, to_lines
from tests.harness.paths import ROOT

DOUBLE = flow("filter: value.n > 0", "mapValues: \"{'n': value.n * 2, 'of': [value.n]}\"", "to: {topic: out}")


def doubled(*numbers):
    return [{"topic": "out", "key": None, "value": {"n": 2 * n, "of": [n]}, "timestamp": 0} for n in numbers]


@pytest.fixture
def case(tmp_path):
    save(tmp_path, manifest(DOUBLE))

    def case(name, numbers, expected, settings=None):
        folder = tmp_path / name
        folder.mkdir(parents=True)
        (folder / "input.jsonl").write_text(to_lines({"n": n} for n in numbers))
        if expected is not None:
            (folder / "expected.jsonl").write_text(expected if isinstance(expected, str) else to_lines(expected))
        if settings:
            (folder / "test.yaml").write_text(settings)
        return folder

    return case


def test_the_examples_pass():
    result = millrace("test", ROOT / "examples")
    cases = len(list(ROOT.glob("examples/**/expected.jsonl")))
    assert result.returncode == 0 and result.stdout.endswith(f"{cases} passed, 0 failed\n"), result.stdout


def test_spelling_does_not_matter(case):
    text = '\ufeff{ "timestamp": 0, "value": {"of": [1.0], "n": 2e0}, "key": null, "topic": "\\u006fut"}\r\n\r\n'
    assert millrace("test", case("deep/down", [1], text)).returncode == 0


def test_every_digit_does(case, tmp_path):
    save(tmp_path, manifest(flow("mapValues: decimal('0.10000000000000000001')", "to: {topic: out}")))
    line = '{"topic": "out", "key": null, "value": 0.1000000000000000000%d, "timestamp": 0}'
    assert [millrace("test", case(f"digit-{last}", [1], line % last)).returncode for last in (1, 2)] == [0, 1]


@pytest.mark.parametrize(
    ("expected", "words"),
    [
        (doubled(1, 9, 3), ["line 2 differs", "value.n: expected 18, got 4", "value.of[0]: expected 9, got 2"]),
        (doubled(1, 3), ["the output has another record after line 1", '+ {"topic":"out"']),
        (doubled(2, 3), ["another record at its start"]),
        (doubled(1, 2, 7, 3), ["line 3 is not in the output"]),
        (doubled(1, 2, 3, *range(10, 40)), ["line 13 is not in the output", "and 20 more"]),
        (doubled(1, 2, 3)[::-1], ["another record at its start", "line 3 is not in the output"]),
    ],
)
def test_the_difference_names_lines_and_fields(case, expected, words):
    result = millrace("test", case("one", [1, 2, 3], expected))
    assert result.returncode == 1 and all(each in result.stdout for each in words), result.stdout
    assert "--update" in result.stderr


def test_update_writes_only_what_differs_and_never_the_output_of_a_failed_run(case, tmp_path):
    same, new, stale = case("same", [1], doubled(1)), case("new", [2], None), case("stale", [3], doubled(4))
    failing = case("failing", [1, "x"], doubled(5))
    before = {folder: (folder / "expected.jsonl").read_text() for folder in (same, failing)}
    assert "write it with --update" in millrace("test", new).stdout
    result = millrace("test", tmp_path, "--update")
    verdicts = [line.split()[0] for line in result.stdout.splitlines() if not line.startswith(" ")]
    assert (result.returncode, verdicts) == (1, ["FAILED", "updated", "ok", "updated", "3"])
    assert all((folder / "expected.jsonl").read_text() == text for folder, text in before.items())
    assert from_lines((stale / "expected.jsonl").read_text()) == doubled(3)
    assert millrace("test", same, new, stale).returncode == 0


def test_junit_has_every_case_whatever_its_text(case, tmp_path):
    case("good", [1], doubled(1))
    case('a <b> & "c"\x1b', [1], '{"value": "]]>\uffff\x7f"}')
    case("broken", [1], "{")
    result = millrace("test", tmp_path, "--junit", tmp_path / "report.xml")
    assert result.returncode == 1 and "\x1b" not in result.stdout and "broken/expected.jsonl:1: " in result.stdout
    (suite,) = ElementTree.parse(tmp_path / "report.xml").getroot()
    assert [suite.get(name) for name in ("tests", "failures", "errors")] == ["3", "1", "1"]
    found = {each.get("name").rpartition("/")[2]: [child.tag for child in each] for each in suite}
    assert found == {'a <b> & "c"\\x1b': ["failure"], "broken": ["error"], "good": []}


def test_settings(case, tmp_path):
    steps = ["selectKey: \"'k'\"", "window: {tumbling: 1s}", "count: {}", "suppress: {untilWindowCloses: {}}"]
    (tmp_path / "windows.yaml").write_text(manifest(flow(*steps, "to: {topic: out}")))
    closed = [{"topic": "out", "key": "k", "window": {"start": 0, "end": 1000}, "value": 2, "timestamp": 0}]
    case("drained", [1, 2], closed, "{app: ../windows.yaml, drain: true, inputFormat: values, topic: in}")
    case("open", [1, 2], [], "app: ../windows.yaml")
    case("stops", [1, "x"], doubled(1), "failsWith: step filter")
    result = millrace("test", tmp_path)
    assert result.stdout.endswith("3 passed, 0 failed\n"), result.stdout
    assert "did not fail" in millrace("test", case("goes-on", [1], doubled(1), "failsWith: filter")).stdout
    assert millrace("test", case("otherwise", ["x"], [], "failsWith: step count")).returncode == 1
    assert "test.yaml:1: darin: " in millrace("test", case("misspelt", [1], doubled(1), "darin: true")).stdout


def test_no_case_is_passed_over_in_silence(case, tmp_path):
    assert millrace("test", tmp_path).returncode == millrace("test", tmp_path / "absent").returncode == 2
    folder = case("misnamed", [1], doubled(1))
    (folder / "input.jsonl").rename(folder / "input.json")
    result = millrace("test", tmp_path)
    assert result.returncode == 1 and "input.jsonl: cannot be read" in result.stdout
    assert "input.jsonl is empty" in millrace("test", case("failed-export", [], None), "--update").stdout


def test_canned_answers_reach_a_call(case, tmp_path):
    save(tmp_path, manifest(flow('call: {url: "https://twice.test/{value.n}"}', "to: {topic: out}")))
    folder = case("asked", [1], doubled(1))
    (folder / "answers.jsonl").write_text(to_lines([{"url": "/1", "response": {"n": 2, "of": [1]}}]))
    assert millrace("test", folder).returncode == 0


def test_params_reach_the_app(case, tmp_path):
    save(tmp_path, manifest("params: {least: 0}\n" + DOUBLE.replace("> 0", "> params.least")))
    assert millrace("test", case("raised", [1, 2], doubled(2), "params: {least: 1}")).returncode == 0
