"""Figures and reports of spread. Importing this registers the figures."""

from propagule.report.spread import backtests, decisions, fits, forecasts

__all__ = ["backtests", "decisions", "fits", "forecasts"]
