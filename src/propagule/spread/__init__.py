"""Where will it spread? A Bayesian model of invasion among sites, by traffic and by local dispersal."""

from propagule.spread.dynamics import Dynamics
from propagule.spread.fitting import fit
from propagule.spread.forward import Action, Future, simulate_years
from propagule.spread.landscape import Landscape, make_landscape
from propagule.spread.model import Model, Prior
from propagule.spread.posterior import Fit
from propagule.spread.records import Records, add_surveys, detections, surveys

__all__ = [
    "Action",
    "Dynamics",
    "Fit",
    "Future",
    "Landscape",
    "Model",
    "Prior",
    "Records",
    "add_surveys",
    "detections",
    "fit",
    "make_landscape",
    "simulate_years",
    "surveys",
]
