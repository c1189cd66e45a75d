"""The monitoring commands."""

from typing import Any

from propagule.commands.base import Command
from propagule.commands.monitor import degree_days, dispersion, evaluation, fields, plans, surveillance, surveys

COMMANDS: list[Command[Any]] = [
    *plans.COMMANDS,
    *fields.COMMANDS,
    *evaluation.COMMANDS,
    *dispersion.COMMANDS,
    *surveys.COMMANDS,
    *surveillance.COMMANDS,
    *degree_days.COMMANDS,
]
