"""`make fuzz`: runs libFuzzer on each parser, and writes build/results/fuzz.json."""

import argparse
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from tests.fuzz.corpus import INPUTS, TARGETS, dictionary, seeds
from tests.harness.paths import ROOT
from tests.harness.process import cpu_seconds
from tests.harness.results import write_results

FOLDER = ROOT / "build-fuzz"
LIMITS = ["-max_len=4096", "-timeout=60", "-rss_limit_mb=1536", "-malloc_limit_mb=512"]
# A smaller quarantine and no stacks of allocations make each run much quicker. Run a finding again to see them.
SANITIZERS = {"ASAN_OPTIONS": "quarantine_size_mb=32:malloc_context_size=0", "UBSAN_OPTIONS": "print_stacktrace=1"}


def last_number(pattern: str, log: str) -> int:
    return int(["0", *re.findall(pattern, log)][-1])


def fuzz(target: str, seconds: int) -> dict[str, float]:
    """Runs until it has had that much CPU time or finds something. The corpus is kept, so a later run carries on."""
    corpus, findings, log_path = (FOLDER / target / name for name in ("corpus", "findings", "log"))
    for seed in seeds(target, corpus):
        if seed.parent != corpus:
            shutil.copy(seed, corpus)
    shutil.rmtree(findings, ignore_errors=True)
    findings.mkdir()
    words = FOLDER / target / "dictionary"
    words.write_text(dictionary(target))
    flags = [f"-dict={words}", f"-artifact_prefix={findings}/", "-print_final_stats=1"]
    command = [str(FOLDER / f"bin/fuzz-{target}"), *LIMITS, *flags, "-print_funcs=0", str(corpus)]
    with log_path.open("wb") as output:
        fuzzer = subprocess.Popen(command, stdout=output, stderr=output, env=SANITIZERS | os.environ)
        used = 0.0
        while fuzzer.poll() is None and (used := cpu_seconds(fuzzer.pid)) < seconds:
            time.sleep(1)
        fuzzer.send_signal(signal.SIGUSR1)  # It ends after the input in hand.
        status = fuzzer.wait()
    log = log_path.read_text(errors="replace")
    if status != 0:
        print(*log.splitlines()[-60:], sep="\n")
        print(f"{target}: the input is in {findings}; once it is mended, keep it in {INPUTS / target}", flush=True)
    return {
        f"{target}_cpu_seconds": round(used),
        f"{target}_executions": last_number(r"number_of_executed_units: (\d+)", log),
        f"{target}_edges": last_number(r" cov: (\d+)", log),
        f"{target}_findings": int(status != 0),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", choices=TARGETS, help="by default all")
    parser.add_argument("--seconds", type=int, default=600, help="of CPU time, for each target")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="targets that run at once")
    options = parser.parse_args()
    with ThreadPoolExecutor(options.jobs) as pool:
        runs = pool.map(lambda target: fuzz(target, options.seconds), options.targets or TARGETS)
        figures = {name: figure for run in runs for name, figure in run.items()}
    write_results("fuzz", figures)
    return int(any(figure for name, figure in figures.items() if name.endswith("_findings")))


if __name__ == "__main__":
    sys.exit(main())
