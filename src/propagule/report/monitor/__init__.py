"""Figures and reports of monitoring. Importing this registers the figures."""

from propagule.report.monitor.degree_days import season_curve, threshold_curve
from propagule.report.monitor.dispersion import variance_against_mean
from propagule.report.monitor.freedom import freedom_by_year
from propagule.report.monitor.plan_figures import operating_curves, probability_by_bout, stop_lines
from propagule.report.monitor.surveillance import plan_against_rules
from propagule.report.monitor.survey_sizes import confidence_curves, group_shares

__all__ = [
    "confidence_curves",
    "freedom_by_year",
    "group_shares",
    "operating_curves",
    "plan_against_rules",
    "probability_by_bout",
    "season_curve",
    "stop_lines",
    "threshold_curve",
    "variance_against_mean",
]
