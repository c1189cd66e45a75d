"""The spread commands."""

from typing import Any

from propagule.commands.base import Command
from propagule.commands.spread import decisions, fit, forecast

COMMANDS: list[Command[Any]] = [fit.FIT, forecast.FORECAST, forecast.SIMULATE, fit.BACKTEST, *decisions.COMMANDS]
