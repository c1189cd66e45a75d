"""Figures and reports of flight models. Importing this registers the figures."""

from propagule.report.flight.day_map import heat_map
from propagule.report.flight.envelopes import envelope_panels
from propagule.report.flight.exposure import exposure_chances
from propagule.report.flight.figures import error_bands, flight_network, forecast_lines, reliability, response, roc
from propagule.report.flight.preparation import coverage_map
from propagule.report.flight.update import response_change

__all__ = [
    "coverage_map",
    "envelope_panels",
    "error_bands",
    "exposure_chances",
    "flight_network",
    "forecast_lines",
    "heat_map",
    "reliability",
    "response",
    "response_change",
    "roc",
]
