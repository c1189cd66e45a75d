"""A study's dossier: the findings in the order of a pest risk analysis, each step's report, and the provenance."""

from __future__ import annotations

import datetime
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from markupsafe import Markup

from propagule.report.page import Chart, templates

SECTIONS = {
    "entry": "Will it arrive?",
    "establishment": "Where could it establish?",
    "spread": "Where would it spread?",
    "timing": "When can it be found?",
    "surveillance": "Is it here, and how should we look?",
    "supporting": "Other analyses",
}
MOST_ON_FIRST_PAGE = 6
"""Pests. With more, the first page only says what was assessed for each."""
_MARKS = {"failed": "Failed", "blocked": "No result", "not run": "Not run", "skipped": "Not assessed"}


@dataclass(frozen=True)
class _Finding:
    step: Mapping[str, Any]
    number: int
    report: Markup | None

    @property
    def title(self) -> str:
        step = self.step
        return str(step["heading"] or (step.get("report") or {}).get("title") or f"{step['step']} ({step['command']})")

    @property
    def mark(self) -> str:
        """What to stamp on a step that has no result."""
        return _MARKS.get(self.step["status"], "")

    @property
    def key_figures(self) -> Mapping[str, str]:
        return dict((self.step.get("report") or {}).get("key_figures", {}))


@dataclass(frozen=True)
class _Part:
    """The findings for one pest, or those that do not depend on the pest."""

    anchor: str
    pest: str | None
    entry: str
    findings: Sequence[_Finding]

    def under(self, section: str) -> list[_Finding]:
        return [each for each in self.findings if each.step["section"] == section]


def render_dossier(
    summary: Mapping[str, Any],
    reports: Mapping[str, str],
    maps: Mapping[str | None, Chart],
    *,
    study_file: str,
    study_text: str,
) -> str:
    """One offline page, from a study's summary, its steps' report pages by folder, and a small map for some pests."""
    pests = [None, *(pest["name"] for pest in summary["pests"])]
    place = {name: number for number, name in enumerate(pests)}
    order = list(SECTIONS)
    steps = sorted(summary["steps"], key=lambda step: (place[step["pest"]], order.index(step["section"])))
    findings = [_Finding(step, n, _body(reports.get(step["folder"]))) for n, step in enumerate(steps, start=1)]
    entries = ["", *(pest["entry"] for pest in summary["pests"])]
    shared, *parts = (
        _Part(f"pest-{number}", pest, entry, [each for each in findings if each.step["pest"] == pest])
        for number, (pest, entry) in enumerate(zip(pests, entries, strict=True))
    )
    made = [step for step in steps if "inputs" in step]
    inputs = [*summary["inputs"], *(each for step in made for each in step["inputs"] if each["path"][0] != "@")]
    versions = [summary["versions"], *(step["versions"] for step in made)]
    return (
        templates()
        .get_template("dossier.html")
        .render(
            summary=summary,
            sections=SECTIONS,
            findings=findings,
            shared=shared,
            parts=parts,
            maps=maps,
            in_brief=len(parts) <= MOST_ON_FIRST_PAGE,
            inputs=list(dict.fromkeys((each["path"], each["sha256"]) for each in inputs)),
            versions=list(dict.fromkeys(f"{name} {version}" for each in versions for name, version in each.items())),
            study_file=study_file,
            study_text=study_text,
            today=datetime.date.today(),
        )
    )


def _body(page: str | None) -> Markup | None:
    """A report's content, with its headings moved below the dossier's own."""
    if page is None:
        return None
    content = page.partition("<main>")[2].rpartition("</main>")[0]
    return Markup(re.sub(r"(</?h)([12])>", lambda tag: f"{tag[1]}{int(tag[2]) + 2}>", content))
