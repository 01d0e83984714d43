"""The manual's commands: those that need no server are run, and the others must at least exist."""

import os
import re
import subprocess
from functools import cache

import pytest

from tests.harness.paths import BUILD, ROOT
from tests.manual.pages import GETTING_STARTED, PAGES, Command, blocks

COMMANDS = [(block, command) for block in blocks(*PAGES) for command in block.commands()]
OFFLINE = re.compile(r"(echo .* \| )?(build/bin/[\w-]+|millrace) (validate|describe|eval|run)\b")
# A file of the reader's own, one that another command leaves, or a running worker.
ABSENT = re.compile(r" [\w.-]+\.(yaml|jsonl)| build/(?!bin/)| --worker ")


def commands_where(is_wanted):
    found = [pytest.param(command, id=block.place) for block, command in COMMANDS if is_wanted(block, command.text)]
    assert found
    return found


@pytest.mark.parametrize(
    ("shown", "output", "matches"),
    [
        ("a  b\n", "a b\n", True),
        ("a\n", "a\nb\n", False),
        ("a\n...\nd\n", "a\nb\nc\nd\n", True),
        ("a ... d\n", "a b c\n", False),
        ("1.0\n", "1x0\n", False),
        ("", "a warning\n", False),
    ],
)
def test_output_is_compared(shown, output, matches):
    assert Command("", shown).shows(output) == matches


@pytest.mark.parametrize(
    "command",
    commands_where(
        lambda block, text: block.page != GETTING_STARTED and OFFLINE.match(text) and not ABSENT.search(text)
    ),
)
def test_an_offline_command_prints_what_the_page_shows(command):
    env = os.environ | {"PATH": f"{BUILD}/bin:{os.environ['PATH']}"}
    script = ["bash", "-o", "pipefail", "-c", command.text.replace("build/bin/", "")]
    done = subprocess.run(script, cwd=ROOT, env=env, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0 and done.stdout and command.shows(done.stdout), done.stdout + done.stderr


@cache
def help_of(program, *words):
    shown = subprocess.run([BUILD / "bin" / program, *words, "--help"], capture_output=True, text=True)
    assert shown.returncode == 0 and f"millrace {' '.join(words)}" in shown.stdout, shown.stderr
    return shown.stdout


CALL = re.compile(r"(?:^|\| |^build/bin/|kubectl )millrace ([a-z]+(?: (?:list|verify|take|delete)\b)?)([^|#]*)")


@pytest.mark.parametrize("command", commands_where(lambda _, text: CALL.search(text)))
def test_a_command_and_its_flags_exist(command):
    words, rest = CALL.search(command.text).groups()
    program = "kubectl-millrace" if "kubectl millrace" in command.text else "millrace"
    known = set(re.findall(r"--?[a-z][a-z-]*", help_of(program, *words.split())))
    assert set(re.findall(r"(?<= )--?[a-z][a-z-]*", rest)) <= known


def test_the_targets_and_tools_that_it_names_exist():
    manual, makefile = "".join(page.read_text() for page in PAGES), (ROOT / "Makefile").read_text()
    targets = {name for names in re.findall(r"^([a-z][a-z -]*):", makefile, re.MULTILINE) for name in names.split()}
    named = set(re.findall(r"(?:^|`)make ([a-z-]+)(?=`|$| +#| [A-Z])", manual, re.MULTILINE))
    assert "build" in named and named <= targets
    assert [path for path in set(re.findall(r"(?<![\w-])tools/[\w/.-]*\w", manual)) if not (ROOT / path).exists()] == []
