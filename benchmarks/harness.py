"""What every benchmark shares: one thread each, the best of a few runs, and one way to print a ratio."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS")
# Set before numpy or polars loads; `benchmarks/__init__.py` imports this module first.
os.environ.update(dict.fromkeys(THREAD_LIMITS, "1"))

SHARED = Path(__file__).resolve().parents[2] / "shared"
RSCRIPT = os.environ.get("RSCRIPT") or shutil.which("Rscript")


def best_of(job, runs=3):
    """The shortest time in seconds, and the job's answer."""
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        answer = job()
        times.append(time.perf_counter() - start)
    return min(times), answer


def run(*command):
    """What a program prints."""
    return subprocess.run([str(word) for word in command], check=True, capture_output=True, text=True).stdout


def propagule(*arguments):
    return run(sys.executable, "-m", "propagule", *arguments)


def peak_megabytes(*arguments):
    """Peak resident memory of a new Python process with these arguments (Linux)."""
    # A small process in between, because a child inherits the peak of the process that starts it.
    watcher = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    return int(run(sys.executable, "-c", watcher, sys.executable, *arguments)) / 1024


def compare(job, ours, peer, theirs, *, target):
    """Print our seconds beside a peer's, with the ratio and the ratio that we aim for."""
    ratio = theirs / ours
    verdict = "met" if ratio >= target else "MISSED"
    print(f"{job}: {ours:.3g} s; {peer} {theirs:.3g} s; {ratio:,.1f}x (target {target:,g}x, {verdict})", flush=True)


def at_most(job, figure, unit, *, target):
    verdict = "met" if figure <= target else "MISSED"
    print(f"{job}: {figure:,.4g} {unit} (target at most {target:,.4g}, {verdict})", flush=True)
