"""--help and --version of every command, and what the kubectl plugin does before it reaches a cluster."""

import re
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests.harness.paths import BUILD, MILLRACE, ROOT
from tests.harness.process import Process
from tests.harness.wait import wait_for

PLUGIN = BUILD / "bin/kubectl-millrace"
OPERATOR = BUILD / "bin/millrace-operator"
FLAG = r"(?<![\w-])--[a-z][a-z-]*"


def output(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def helps(program, *words):
    """Of a command, and of all those below it."""
    text = output(program, *words, "--help")
    yield words, text
    for word in re.findall(r"^  ([a-z]+)  ", text.partition("SUBCOMMANDS:")[2].partition("EXAMPLES:")[0], re.MULTILINE):
        yield from helps(program, *words, word)


@pytest.mark.parametrize(
    ("program", "name", "commands"),
    [(MILLRACE, "millrace", 20), (PLUGIN, "kubectl millrace", 9), (OPERATOR, "millrace-operator", 1)],
)
def test_every_command_has_examples_and_documented_flags(program, name, commands):
    assert re.fullmatch(r"millrace(-operator)? \d+\.\d+\.\d+\n", output(program, "--version"))
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    found = dict(helps(program))
    assert len(found) == commands
    for words, text in found.items():
        usage, _, examples = text.partition("EXAMPLES:\n")
        command = " ".join([name, *words])
        assert command in usage and examples and all(command in line for line in examples.splitlines()), text
        assert set(re.findall(FLAG, usage)) <= set(re.findall(FLAG, manual)), text
        for example in examples.splitlines():
            typed = tuple(example.partition(name)[2].split())
            meant = max((each for each in found if typed[: len(each)] == each), key=len)
            assert set(re.findall(FLAG, example)) <= set(re.findall(FLAG, found[meant].partition("EXAMPLES:")[0]))


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["stats", "orders"], 2, 'did you mean "status"?'),
        (["status"], 2, "APP is required"),
        (["status", "orders", "-o", "yaml"], 2, "json"),
        (["status", "--", "--all-namespaces"], 2, "cannot name a resource"),
        (["reset", "app.yaml/..", "--yes"], 2, "cannot name a resource"),
        (["reset", "orders", "--from", "yesterday", "--yes"], 2, "is not a time"),
        (["snapshot", "orders", "--keep", "Launch Day"], 2, "--keep"),
        (["query", "orders", "counts", "--from", "alice"], 2, "use --from-key"),
        (["query", "orders", "counts", "alice", "--to-key", "bob"], 2, "for a range"),
        (["query", "orders", "counts", "--limit", "0"], 2, "--limit"),
        (["status", "orders"], 1, "kubectl cannot be run; install it"),
    ],
)
def test_the_plugin_refuses_with_no_kubectl_at_hand(arguments, status, words, tmp_path):
    done = subprocess.run([PLUGIN, *arguments], capture_output=True, text=True, env={"PATH": str(tmp_path)})
    assert (done.returncode, done.stdout) == (status, "") and words in done.stderr, done.stderr


def test_flags_reach_kubectl_as_they_are_and_its_request_to_log_in_reaches_the_user(tmp_path):
    stand_in = tmp_path / "kubectl"
    stand_in.write_text("#!/bin/sh\nprintf 'log in for <%s>\\n' \"$@\" >&2\nexec /bin/sleep 600\n")
    stand_in.chmod(0o755)
    command = [PLUGIN, "-n", "shop", "status", "orders", "--context", "my $HOME; cluster"]
    plugin = Process(command, tmp_path / "log", {"PATH": str(tmp_path)})
    try:
        wait_for("the request", lambda: "<--context=my $HOME; cluster>" in plugin.log(), explain=plugin.log)
        assert "<--namespace=shop>" in plugin.log()
        (child,) = (pid for pid, parent in parents().items() if parent == plugin.pid)
    finally:
        plugin.kill()
    wait_for("kubectl to end with the plugin", lambda: child not in parents())


def parents():
    """Of each living process."""
    found = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(FileNotFoundError, ProcessLookupError):  # It has just ended.
            state, parent = stat.read_text().rpartition(")")[2].split()[:2]
            if state != "Z":
                found[int(stat.parent.name)] = int(parent)
    return found
