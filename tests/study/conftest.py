"""A study folder, and a command of the tests' own: the runner must need nothing of it but its settings class."""

import json
from pathlib import Path

import pytest
from pydantic import Field

from propagule import InputError
from propagule.commands import commands_of
from propagule.commands.base import Command, Output
from propagule.commands.settings import Listed, Named, Settings, Workers
from propagule.report.page import Report
from propagule.study import reading
from propagule.study.running import run_study


class Join(Settings):
    """Join the first words of some files. A line "see NAME" leads to a further file beside it."""

    files: Listed[Path] = Field((), description="Files, or folders of them.")
    words: Listed[str] = Field((), description="Words to add.")
    groups: Named[Listed[str]] = Field({}, description="Words by name.")
    share: float = Field(0.5, gt=0, lt=1, description="A proportion.")
    name: str = Field("joined.txt", description="What to call the result.")
    workers: Workers = None


def join(settings):
    read = [each for path in settings.files for each in (sorted(path.glob("*.txt")) if path.is_dir() else [path])]
    read += [path.with_name(line[4:]) for path in read for line in path.read_text().splitlines() if line[:4] == "see "]
    words = [*(path.read_text().split()[0] for path in read), *settings.words]
    if "edit" in words:
        read[0].write_text("edited")
    for word, error in {"refuse": InputError("No good. Try --share."), "crash": KeyError(1)}.items():
        if word in words:
            raise error
    return Output(
        answer=f"Joined {'+'.join(words)}.",
        cautions=["Mind the gap."],
        figures={"words": words},
        files={settings.name: "+".join(words)},
        inputs=read,
        report=lambda: Report("Words joined", {"words in all": str(len(words))}, {"Detail": ["A detail."]}, [], []),
    )


class Folder:
    def __init__(self, path):
        self.path = path

    def write(self, name, text):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_text(text.replace("JOIN", 'command = "test join"'), encoding="utf-8")

    def run(self, text=None, **options):
        if text:
            self.write("study.toml", text)
        self.summary = run_study(self.path / "study.toml", **{"workers": 1, **options})
        return {step["folder"]: step["status"] for step in self.summary["steps"]}

    def ran(self, text=None, **options):
        statuses = self.run(text, **options)
        assert self.summary["complete"], self.summary["steps"]
        return [folder for folder, status in statuses.items() if status == "done"]

    def faults(self, text):
        with pytest.raises(InputError) as refusal:
            self.run(text)
        assert not (self.path / "results").exists()
        return str(refusal.value)

    def result(self, folder):
        return json.loads((self.path / "results" / folder / "summary.json").read_text(encoding="utf-8"))

    @property
    def dossier(self):
        return (self.path / "results/dossier.html").read_text(encoding="utf-8")


@pytest.fixture
def study(tmp_path, monkeypatch):
    own = {"join": Command("test join", Join, join)}
    monkeypatch.setattr(reading, "TOPICS", [*reading.TOPICS, "test"])
    monkeypatch.setattr(reading, "commands_of", lambda topic: own if topic == "test" else commands_of(topic))
    return Folder(tmp_path / "study")
