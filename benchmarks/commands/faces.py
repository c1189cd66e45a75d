"""The seconds that one example takes through each way of running it. Each starts a new process, as a user's would."""

import json
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx

from benchmarks import harness
from propagule.commands import commands_of
from propagule.study.writing import step_lines

# About the least time in which a user can fill a form in. The workbench starts a process meanwhile.
_SECONDS_ON_A_FORM = 0.6


def seconds(*arguments, runs=1):
    return harness.best_of(lambda: harness.propagule(*arguments), runs)[0]


def parsed(example):
    topic, verb = example.command.split()
    command = commands_of(topic)[verb]
    return command, command.settings.parse(example.given)


def python(example, *, repeat_under=0):
    order = json.dumps([*example, time.time(), repeat_under])
    return json.loads(harness.run(sys.executable, Path(__file__).with_name("script.py"), order))


def command_line(example, *flags):
    words = parsed(example)[1].arguments(example.given)
    return seconds(*example.command.split(), *words, "--out", example.out, *flags)


def study(example):
    """A study of this one step, with its dossier."""
    Path("study.toml").write_text(step_lines(*parsed(example), example.given), encoding="utf-8")
    shutil.rmtree("results", ignore_errors=True)
    return seconds("run", "study.toml")


@contextmanager
def opened_workbench():
    """A client of a workbench on the current folder."""
    command = [sys.executable, "-m", "propagule", "serve", ".", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().split()[-1]
            origin = address.partition("/?")[0]
            with httpx.Client(base_url=origin, headers={"Origin": origin}, trust_env=False, timeout=60) as client:
                client.get(address, follow_redirects=True).raise_for_status()
                yield client
        finally:
            server.send_signal(signal.SIGINT)


def workbench(example, client):
    """From pressing Run to having the report."""
    client.get(f"/commands/{example.command.replace(' ', '/')}").raise_for_status()
    time.sleep(_SECONDS_ON_A_FORM)
    start = time.perf_counter()
    answer = client.post("/api/runs", json={"command": example.command, "settings": example.given})
    assert answer.is_success, answer.text
    run = answer.json()["id"]
    while (news := client.get(f"/api/runs/{run}").json())["status"] == "running":
        time.sleep(0.05)
    assert news["status"] == "done", news
    for page in (f"/runs/{run}", f"/runs/{run}/report"):
        client.get(page).raise_for_status()
    return time.perf_counter() - start
