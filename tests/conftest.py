import io
import os
import shutil
from contextlib import chdir, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# Peers' OpenMP threads spin while they wait, which makes tests crawl on a busy machine.
os.environ.setdefault("OMP_NUM_THREADS", "1")

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of outside reference data. Its tests skip where it is absent, except in CI."""
    if not SHARED.is_dir():
        stop = pytest.fail if os.environ.get("PROPAGULE_REQUIRE_SHARED") else pytest.skip
        stop("the reference data in ../shared is absent")
    return SHARED


@dataclass
class Demo:
    folder: Path
    printed: str

    def copy_to(self, parent):
        shutil.copytree(self.folder, parent / "demo")


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """`propagule demo`, run once for all the tests that use its files."""
    from propagule.cli import main

    parent = tmp_path_factory.mktemp("study")
    with chdir(parent), redirect_stdout(io.StringIO()) as printed:
        assert main(["demo"]) == 0
    return Demo(parent / "demo", printed.getvalue())


@pytest.fixture(scope="session")
def demo_data(tmp_path_factory):
    """The folder of the demo's inputs, for tests that do not need its results."""
    from propagule.study.demo import write_demo

    write_demo(folder := tmp_path_factory.mktemp("inputs"))
    return folder / "data"


@pytest.fixture
def run_examples(tmp_path):
    """Run some of the demo's examples by name, after those that they need. Gives each one's summary and folder."""
    from propagule.commands import commands_of
    from propagule.study.demo.examples import examples

    known, done = examples(tmp_path / "examples"), {}

    def run(*names, report=True):
        for name, given, out in (step for each in names for step in known[each]):
            command = commands_of(name.split()[0])[name.split()[1]]
            if out not in done:
                done[out] = command.run(command.settings.parse(given), out=Path(out), report=report)
        return [(done[known[name][-1].out], Path(known[name][-1].out)) for name in names]

    return run
