"""Time every command, and flag what misses its target: ``python -m benchmarks.commands [--full] [NAME ...]``.

A name is a topic such as flight, an example such as flight-fit, or start. Figures are seconds on the clock from the
start of a new process, with the command's default cores and, unless said, its report:

help     its --help
compile  what a first run adds, with nothing in numba's cache
bare     the command line, without a report
cli, python, study, web
         the command line, a script, a study of one step with its dossier, and the workbench from pressing Run
again    a second run in the same script, which leaves out starting up and imports
growth   how many times longer the work takes, start-up aside, on ten times the data

Without --full, the larger data and any long run go through the command line only, and spread fits stop after the
same few iterations at both sizes. benchmarks.spread times them to convergence.
"""

import argparse
import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import harness
from benchmarks.commands import faces, inputs
from propagule.commands import TOPICS, commands_of

TIMES = 10
HELP_S, SMALL_S, COMPILE_S, LONG_S = 0.3, 1.0, 10.0, 5.0
# Sorting adds a fifth to ten times the work, and the larger job may load numba where the smaller did not.
MOST_GROWTH, GROWTH_ALLOWANCE_S = 1.2 * TIMES, 0.5
# Beyond a fifth more than the command line. A study also draws its dossier.
FACE_ALLOWANCE_S = 0.5
OTHER_FACES = ("python", "study", "web")
COLUMNS = ("help", "compile", "bare", "cli", *OTHER_FACES, "again", "x10 cli", "growth")
FULL_COLUMNS = (*COLUMNS, *(f"x10 {face}" for face in OTHER_FACES))


@contextlib.contextmanager
def empty_cache(variable):
    usual = os.environ[variable]
    with tempfile.TemporaryDirectory() as folder:
        os.environ[variable] = folder
        yield Path(folder)
        os.environ[variable] = usual
        shutil.copytree(folder, usual, dirs_exist_ok=True)


def compiled():
    return {path: path.stat().st_mtime for path in Path(os.environ["NUMBA_CACHE_DIR"]).rglob("*.nbc")}


def on_small_data(example, client, full):
    row = {"help": faces.seconds(*example.command.split(), "--help", runs=2)}
    with empty_cache("NUMBA_CACHE_DIR"):
        first, compiles = faces.python(example, repeat_under=LONG_S + COMPILE_S), bool(compiled())
    row |= {"again": first["again"], "cli": faces.command_line(example)}
    if compiles:
        row |= {"compile": first["seconds"] - row["cli"], "announced": first["announced"]}
    if full or row["cli"] < LONG_S:
        row["python"] = (faces.python(example) if compiles else first)["seconds"]
        row |= {"study": faces.study(example), "web": faces.workbench(example, client)}
        row["bare"] = faces.command_line(example, "--no-report")
    return row


def on_large_data(example, client, full, small):
    before, seconds = compiled(), faces.command_line(example)
    row = {"x10 cli": seconds}
    # Small jobs run some loops in plain Python.
    if compiled() != before and (full or seconds < LONG_S + COMPILE_S):
        row["x10 cli"] = faces.command_line(example)
        row["compile"] = small.get("compile", 0) + seconds - row["x10 cli"]
    work = small["again"] or small["cli"]
    row["growth"] = max(1, (row["x10 cli"] - small["cli"] + work) / work)
    row["excess"] = (row["growth"] - MOST_GROWTH) * work
    if full:
        row["x10 python"], row["x10 study"] = faces.python(example)["seconds"], faces.study(example)
        row["x10 web"] = faces.workbench(example, client)
    return row


def misses(row):
    limits = {"help": HELP_S, "compile": COMPILE_S, "bare": SMALL_S}
    for size in ("", "x10 "):
        limits |= {size + face: 1.2 * row.get(f"{size}cli", 0) + FACE_ALLOWANCE_S for face in OTHER_FACES}
    yield from (name for name, limit in limits.items() if row.get(name, 0) > limit)
    if "bare" not in row and row["cli"] > LONG_S:
        yield "bare"
    if row.get("excess", 0) > GROWTH_ALLOWANCE_S:
        yield "growth"
    if not row.get("announced", True):
        yield "unannounced"


def print_row(name, cells, columns, remark=""):
    padded = (f"{cell:>{max(6, len(column))}}" for cell, column in zip(cells, columns, strict=True))
    print(f"{name:<20}", *padded, remark, flush=True)


def time_examples(is_chosen, client, full):
    small = inputs.write_examples(Path("small"), 1, converge=full)
    large = inputs.write_examples(Path("large"), TIMES, converge=full)
    every = {command.name for topic in TOPICS for command in commands_of(topic).values()}
    assert every == {steps[-1].command for steps in small.values()}, "Each command needs an example."
    columns = FULL_COLUMNS if full else COLUMNS
    if not any(map(is_chosen, small)):
        sys.exit(f"Choose from start, {', '.join(small)}.")
    print_row("", columns, columns, "MISSED")
    for name in filter(is_chosen, small):
        for earlier in (*small[name][:-1], *large[name][:-1]):
            if not Path(earlier.out).exists():
                faces.command_line(earlier, "--no-report")
        row = on_small_data(small[name][-1], client, full)
        if name not in inputs.WITHOUT_DATA:
            row |= on_large_data(large[name][-1], client, full, row)
        cells = ["-" if row.get(column) is None else f"{row[column]:.2f}" for column in columns]
        print_row(name, cells, columns, ", ".join(misses(row)))


def time_starting():
    helps = {name: faces.seconds(*name.split(), "--help", runs=2) for name in ("", "demo", "run", "serve", *TOPICS)}
    harness.at_most("propagule --help", helps[""], "s", target=HELP_S)
    harness.at_most(
        f"the slowest help of a topic ({max(helps, key=helps.get)})", max(helps.values()), "s", target=HELP_S
    )
    start = time.perf_counter()
    with faces.opened_workbench():
        print(f"serve, to its home page: {time.perf_counter() - start:.2f} s")
    with empty_cache("NUMBA_CACHE_DIR"), empty_cache("MPLCONFIGDIR"):
        print(f"demo, with nothing compiled and no list of fonts: {faces.seconds('demo'):.1f} s")
    print(f"run, with every step of the demo up to date: {faces.seconds('run', 'demo/study.toml'):.2f} s", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--full", action="store_true", help="Every size through every interface.")
    given = parser.parse_args()

    def is_chosen(name):
        return not given.names or any(f"{name}-".startswith(f"{each.replace(' ', '-')}-") for each in given.names)

    # Users have bytecode, and their libraries choose their own threads.
    for variable in ("PYTHONDONTWRITEBYTECODE", *harness.THREAD_LIMITS):
        os.environ.pop(variable, None)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ |= {"NUMBA_CACHE_DIR": f"{folder}/.numba", "MPLCONFIGDIR": f"{folder}/.matplotlib"}
        if is_chosen("start"):
            time_starting()
        if given.names != ["start"]:
            harness.run(sys.executable, "-c", "import matplotlib.font_manager")
            with faces.opened_workbench() as client:
                time_examples(is_chosen, client, given.full)


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:
        sys.exit(f"{error}\n{error.stderr}")
