"""Figures and reports of spread. Importing this registers the figures."""

from propagule.report.spread import backtests, fits, forecasts

__all__ = ["backtests", "fits", "forecasts"]
