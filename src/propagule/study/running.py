"""Running a study: each step as soon as those that it needs have finished, and only if it is out of date."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from propagule import parallel
from propagule.errors import InputError
from propagule.files.output import SUMMARY, locked, read_summary
from propagule.study.findings import DOSSIER, write_findings
from propagule.study.pests import top_of_ranking
from propagule.study.reading import Study, read_study
from propagule.study.records import RECORDS, Records
from propagule.study.steps import Pest
from propagule.study.tasks import SOUND, Order, Outcome, Task, carry_out, failure
from propagule.text import listing


def run_study(
    file: str | PathLike[str],
    *,
    out: str | PathLike[str] | None = None,
    workers: int | None = None,
    report: bool = True,
    encoding: str | None = None,
    tell: Callable[[Task, Outcome], None] = lambda task, outcome: None,
) -> dict[str, Any]:
    """Run the steps of a study file that are out of date, write the dossier, and return the study's summary.

    A fault in the file raises InputError before anything runs. A step that fails does not raise: see the summary's
    `complete` and `steps`.

    Parameters
    ----------
    out
        The folder for the results. By default, `results` beside study.toml, or `NAME-results` beside NAME.toml.
    report
        Whether steps write their own reports.
    tell
        Called as each step is settled.
    """
    if workers is not None and workers < 1:
        raise InputError(f"--workers is {workers}. Give 1 or more.")
    study = read_study(Path(file), out=None if out is None else Path(out), encoding=encoding)
    records = Records(study.layout)
    with _sole_use(records):
        run = _Run(study, records, report, tell)
        # A run that is killed must not leave a dossier that no longer matches the results.
        for name in (DOSSIER, SUMMARY):
            (study.layout.out / name).unlink(missing_ok=True)
        try:
            with parallel.processes(workers) as pool:
                run.finish(pool, workers)
        finally:
            outcomes = [(task, run.outcomes.get(task.folder, _INTERRUPTED)) for task in run.tasks]
            summary = write_findings(study, records, outcomes, run.pests, run.cautions)
    return summary


_INTERRUPTED = Outcome("not run", "The run was stopped first. Run the study again to finish it.")


@contextmanager
def _sole_use(records: Records) -> Iterator[None]:
    out = records.layout.out
    is_a_study = (out / RECORDS).is_dir() or read_summary(out).get("command") == "run"
    if not is_a_study and (foreign := [name for name in (DOSSIER, SUMMARY) if (out / name).exists()]):
        raise InputError(f"{out} holds a {listing(foreign)} that no study wrote. Name another folder with --out.")
    with ExitStack() as stack:
        try:
            records.own(RECORDS).mkdir(parents=True, exist_ok=True)
            stack.enter_context(locked(records.own(f"{RECORDS}/lock")))
        except TimeoutError:
            raise InputError(f"Another run is using {out}. Wait for it, or name another folder with --out.") from None
        except OSError as error:
            raise InputError(f"{out} cannot be written: {error.strerror}. Name another folder with --out.") from None
        yield


class _Run:
    def __init__(self, study: Study, records: Records, report: bool, tell: Callable[[Task, Outcome], None]) -> None:
        self.study, self.records, self.report, self.tell = study, records, report, tell
        self.repeated = study.repeated
        self.pests: list[Pest] = []
        self.cautions: list[str] = []
        self.outcomes: dict[str, Outcome] = {}
        # Until the pests are known, each repeated step stands for all of them.
        self.tasks = [Task(step) for step in study.steps.values()]
        self._waiting = [task for task in self.tasks if task.step.name not in self.repeated]
        self._due: list[tuple[Task, Order]] = []
        if not study.ranking and (pests := study.named_pests()):
            self._repeat_for(pests)

    def finish(self, pool: parallel.Pool, workers: int | None) -> None:
        running: dict[Future[Outcome], Task] = {}
        start = None
        while self._sort_out() or running:
            slots = pool.slots()
            if not running and (len(self._due) == 1 or (slots == 1 and not parallel.on_cluster())):
                # Alone, a step is quickest here, where its own jobs can use every core or the whole cluster.
                task, order = self._due.pop(0)
                self._settle(task, carry_out(_with_workers(order, workers)))
                continue
            start = start or pool.starter(carry_out)
            # Twice a fair share, so that a long step can use the cores that short ones leave.
            share = 1 if parallel.on_cluster() else min(slots, 1 + slots // (len(self._due) + len(running)))
            while self._due and len(running) < slots:
                task, order = self._due.pop(0)
                running[start(_with_workers(order, share))] = task
            for future in pool.finished(running):
                try:
                    outcome = pool.answer(future)
                except OSError as error:
                    outcome = failure(error, self.study.layout)
                self._settle(running.pop(future), outcome)

    def _sort_out(self) -> bool:
        """Settle each task that can be settled without running it, and say whether any is due to run."""
        while ready := [task for task in self._waiting if self.outcomes.keys() >= set(self._needs(task).values())]:
            taken = {task.folder for task in ready}
            self._waiting = [task for task in self._waiting if task.folder not in taken]
            for task in ready:
                try:
                    verdict = self._without_result(task) or self._examine(task)
                except (InputError, OSError) as error:
                    verdict = failure(error, self.study.layout)
                if isinstance(verdict, Order):
                    self._due.append((task, verdict))
                else:
                    self._settle(task, verdict)
        return bool(self._due)

    def _needs(self, task: Task) -> dict[str, str]:
        """The folders of the steps that a task needs."""
        steps = self.study.steps
        return {
            name: Task(steps[name], task.pest if name in self.repeated else None).folder for name in task.step.needs
        }

    def _without_result(self, task: Task) -> Outcome | None:
        status = {name: self.outcomes[folder].status for name, folder in self._needs(task).items()}
        if task.pest and (empty := [name for _, name in task.step.placeholders() if not task.pest.cells[name]]):
            return Outcome("skipped", self.study.table.why_lacking(task.pest, list(dict.fromkeys(empty))))
        if skipped := [f'"{name}"' for name in status if status[name] == "skipped"]:
            return Outcome("skipped", f"It needs {listing(skipped)}, which was skipped for this pest.")
        if failed := [f'"{name}"' for name in status if status[name] not in SOUND]:
            return Outcome("blocked", f"It needs {listing(failed)}, which gave no result.")
        return None

    def _examine(self, task: Task) -> Order | Outcome:
        layout, command = self.study.layout, task.step.command
        folders = {name: layout.out / folder for name, folder in self._needs(task).items()}
        settings = task.step.settings(layout, folders, task.pest)
        if not (reason := self.records.why_run(task.folder, command, settings, report=self.report)):
            return Outcome("up to date")
        if aside := self.records.make_way(task.folder, command):
            reason += f"; the earlier result, which was not as this step leaves it, is kept in {aside}"
        return Order(command, settings, layout, task.folder, self.report, reason)

    def _settle(self, task: Task, outcome: Outcome) -> None:
        if outcome.status == "failed":
            outcome = replace(outcome, reason=task.step.in_own_words(outcome.reason))
        self.outcomes[task.folder] = outcome
        self.tell(task, outcome)
        if task.step.name == self.study.ranking:
            self._take_pests(task, outcome)

    def _take_pests(self, ranking: Task, outcome: Outcome) -> None:
        assert self.study.form is not None
        without = Outcome("blocked", f'The pests come from "{ranking.step.name}", which gave no result.')
        if outcome.status in SOUND:
            try:
                pests, self.cautions = top_of_ranking(
                    self.study.layout.out / ranking.folder, self.study.form, self.study.table
                )
                self._repeat_for(pests)
            except InputError as error:
                without = failure(error, self.study.layout)
        for task in self.tasks:
            if task.step.name in self.repeated and task.pest is None:
                self._settle(task, without)

    def _repeat_for(self, pests: list[Pest]) -> None:
        steps = [step for step in self.study.steps.values() if step.name in self.repeated]
        added = [Task(step, pest) for pest in pests for step in steps if step.is_for(pest)]
        self.pests = pests
        self.tasks = [task for task in self.tasks if task.step.name not in self.repeated] + added
        self._waiting += added


def _with_workers(order: Order, workers: int | None) -> Order:
    if "workers" not in order.command.settings.model_fields:
        return order
    return replace(order, settings=order.settings.model_copy(update={"workers": workers}))
