"""What to do about the spread: which action pays, where to inspect traffic, and where to look next."""

from propagule.spread.decisions.outset import Outlook, outlook
from propagule.spread.decisions.priorities import SurveyPriorities, survey_priorities
from propagule.spread.decisions.scenarios import Comparison, Scenario, compare_scenarios
from propagule.spread.decisions.stations import Stations, place_stations

__all__ = [
    "Comparison",
    "Outlook",
    "Scenario",
    "Stations",
    "SurveyPriorities",
    "compare_scenarios",
    "outlook",
    "place_stations",
    "survey_priorities",
]
