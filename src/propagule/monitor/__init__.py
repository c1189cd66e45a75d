"""Is it here, or over the threshold? Sequential decisions and surveys whose error rates are true."""

# Imports here stay light: modules load scipy and polars inside the functions that need them.
from propagule.monitor.dispersion import Dispersion, fit_dispersion
from propagule.monitor.phenology import DegreeDays, HeatModel, ThresholdTrajectory, degree_days, threshold_trajectory
from propagule.monitor.sequential.design import design, sprt, stbp
from propagule.monitor.sequential.evaluation import evaluate, resample
from propagule.monitor.sequential.models import Madden, Model, Taylor
from propagule.monitor.sequential.plan import Plan
from propagule.monitor.sequential.stbp import Stbp
from propagule.monitor.sequential.storage import load_plan, save_plan
from propagule.monitor.surveillance import SurveillancePlan, Weeks, flight_weeks, surveillance_plan
from propagule.monitor.surveys import (
    Freedom,
    RiskGroup,
    RiskSurvey,
    SurveySize,
    freedom,
    risk_based_survey,
    survey_confidence,
    survey_size,
    yearly_introduction,
)

__all__ = [
    "DegreeDays",
    "Dispersion",
    "Freedom",
    "HeatModel",
    "Madden",
    "Model",
    "Plan",
    "RiskGroup",
    "RiskSurvey",
    "Stbp",
    "SurveillancePlan",
    "SurveySize",
    "Taylor",
    "ThresholdTrajectory",
    "Weeks",
    "degree_days",
    "design",
    "evaluate",
    "fit_dispersion",
    "flight_weeks",
    "freedom",
    "load_plan",
    "resample",
    "risk_based_survey",
    "save_plan",
    "sprt",
    "stbp",
    "surveillance_plan",
    "survey_confidence",
    "survey_size",
    "threshold_trajectory",
    "yearly_introduction",
]
