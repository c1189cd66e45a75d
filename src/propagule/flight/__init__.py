"""When is it flying? Models of hourly flight from trap counts and weather."""

from propagule.flight.forecast import Forecast
from propagule.flight.model import FlightModel, fit
from propagule.flight.storage import load, load_all, save
from propagule.flight.threshold import Threshold
from propagule.flight.updating import Update, update
from propagule.flight.validation import Validation, validate

__all__ = [
    "FlightModel",
    "Forecast",
    "Threshold",
    "Update",
    "Validation",
    "fit",
    "load",
    "load_all",
    "save",
    "update",
    "validate",
]
