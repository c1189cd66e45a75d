"""Markov chain Monte Carlo for the spread model. `docs/spread-method.md` explains the moves."""
