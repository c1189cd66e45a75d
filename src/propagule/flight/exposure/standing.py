"""Consignments standing in one course of weather."""

from __future__ import annotations

import math

import numpy as np

from propagule.arrays import Flags, Floats, Ints
from propagule.flight.exposure.consignments import Consignments, Weather
from propagule.flight.exposure.nights import INDEPENDENT
from propagule.flight.exposure.windows import Bounded, Timeline
from propagule.flight.forecast import Forecast
from propagule.flight.model import FlightModel


def usable_hours(forecast: Forecast, unsupplied: tuple[str, ...]) -> Flags:
    """The hours with no value outside training, and none missing that the weather has at other times."""
    doubts = [*forecast.outside.values(), *(rows for name, rows in forecast.missing.items() if name not in unsupplied)]
    return np.asarray(~np.any([np.zeros(len(forecast.p_flight), dtype=bool), *doubts], axis=0))


class Standing:
    """Hours that are absent or unusable are `unknown`. Each method says how it counts them."""

    def __init__(self, model: FlightModel, weather: Weather, lots: Consignments, p: Floats, usable: Flags) -> None:
        self._keys = weather.keys[usable]
        effect = model.bunching.effect if model.bunching else INDEPENDENT
        self._timeline = Timeline(p[usable], weather.nights[usable], effect)
        self._first_key, end_key = lots.keys(weather)
        self._window = np.searchsorted(self._keys, self._first_key), np.searchsorted(self._keys, end_key)
        self.hours: Ints = end_key - self._first_key
        self.unknown: Ints = self.hours - (self._window[1] - self._window[0])

    @classmethod
    def under(cls, model: FlightModel, weather: Weather, lots: Consignments) -> Standing:
        forecast = model.predict(weather.predictors)
        return cls(model, weather, lots, forecast.p_flight, usable_hours(forecast, weather.unsupplied))

    def flight_hours(self) -> Bounded:
        """In the known hours alone."""
        return self._timeline.flight_hours(*self._window)

    def any_flight(self) -> Bounded:
        """In the known hours alone."""
        return self._timeline.any_flight(*self._window)

    def escape(self, hazard: float) -> Floats:
        """E[exp(-hazard K)] for K flight hours, with flight in every unknown hour."""
        if not hazard:
            return np.ones(len(self.hours))
        in_known_hours = self._timeline.escape(*self._window, -math.expm1(-hazard))
        return np.asarray(in_known_hours * np.exp(-hazard * self.unknown))

    def more_than(self, allowed: int) -> Floats:
        """P(K > allowed), with flight in every unknown hour."""
        return 1 - self._timeline.at_most(*self._window, allowed - self.unknown)

    def safe_until(self, risk: float) -> tuple[Ints, Flags]:
        """The key of the first hour that is unknown or takes the chance of any flight past the risk, and if unknown."""
        keys, row = np.unique(self._first_key, return_inverse=True)
        first = np.searchsorted(self._keys, keys)
        # Within an unbroken run of hours, key less position is the same.
        runs = self._keys - np.arange(len(self._keys))
        limit = np.where(np.isin(keys, self._keys), np.searchsorted(runs, keys - first, side="right"), first)
        end = self._timeline.longest(first, limit, risk)
        return (keys + end - first)[row], (end == limit)[row]
