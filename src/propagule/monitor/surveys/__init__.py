"""Surveys that look for a pest: how large they must be, and what finding nothing shows."""

from propagule.monitor.surveys.detection import survey_confidence
from propagule.monitor.surveys.introduction import yearly_introduction
from propagule.monitor.surveys.over_time import Freedom, freedom
from propagule.monitor.surveys.risk_groups import RiskGroup, RiskSurvey, risk_based_survey
from propagule.monitor.surveys.sizes import SurveySize, survey_size

__all__ = [
    "Freedom",
    "RiskGroup",
    "RiskSurvey",
    "SurveySize",
    "freedom",
    "risk_based_survey",
    "survey_confidence",
    "survey_size",
    "yearly_introduction",
]
