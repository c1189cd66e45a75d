"""Where, when and how hard to look for a pest within a budget, and what finding nothing would show."""

from propagule.monitor.surveillance.plan import SurveillancePlan
from propagule.monitor.surveillance.planning import surveillance_plan
from propagule.monitor.surveillance.weeks import Weeks, flight_weeks

__all__ = ["SurveillancePlan", "Weeks", "flight_weeks", "surveillance_plan"]
