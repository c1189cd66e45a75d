"""Figures and reports of flight models. Importing this registers the figures."""

from propagule.report.flight.figures import error_bands, flight_network, forecast_lines, reliability, response, roc
from propagule.report.flight.update import response_change

__all__ = ["error_bands", "flight_network", "forecast_lines", "reliability", "response", "response_change", "roc"]
