"""When is it flying? Models of hourly flight from trap counts and weather."""

from propagule.flight.envelope.fitting import Envelopes, envelopes
from propagule.flight.exposure.assessment import Exposure, assess_exposure
from propagule.flight.exposure.decision import Costs, Infestation
from propagule.flight.forecast import Forecast
from propagule.flight.model import FlightModel, fit
from propagule.flight.predictors import predict_weather
from propagule.flight.preparation import Prepared, prepare
from propagule.flight.storage import load, load_all, save
from propagule.flight.threshold import Threshold
from propagule.flight.updating import Update, update
from propagule.flight.validation import Validation, validate

__all__ = [
    "Costs",
    "Envelopes",
    "Exposure",
    "FlightModel",
    "Forecast",
    "Infestation",
    "Prepared",
    "Threshold",
    "Update",
    "Validation",
    "assess_exposure",
    "envelopes",
    "fit",
    "load",
    "load_all",
    "predict_weather",
    "prepare",
    "save",
    "update",
    "validate",
]
