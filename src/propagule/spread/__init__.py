"""Where will it spread? A Bayesian model of invasion among sites, by traffic and by local dispersal."""

from propagule.spread.backtesting import Backtest, backtest
from propagule.spread.dynamics import Dynamics
from propagule.spread.exporting import export_draws
from propagule.spread.fitting import fit
from propagule.spread.forecasting import Forecast, forecast
from propagule.spread.forward import Action, Future, simulate_years
from propagule.spread.incursion import Incursion, simulate
from propagule.spread.landscape import Landscape, make_landscape
from propagule.spread.model import Model, Prior
from propagule.spread.observations import Observations
from propagule.spread.posterior import Fit
from propagule.spread.records import Records, add_surveys, detections, surveys
from propagule.spread.storage import load, save
from propagule.spread.suitability import Suitability

__all__ = [
    "Action",
    "Backtest",
    "Dynamics",
    "Fit",
    "Forecast",
    "Future",
    "Incursion",
    "Landscape",
    "Model",
    "Observations",
    "Prior",
    "Records",
    "Suitability",
    "add_surveys",
    "backtest",
    "detections",
    "export_draws",
    "fit",
    "forecast",
    "load",
    "make_landscape",
    "save",
    "simulate",
    "simulate_years",
    "surveys",
]
