"""The flight commands."""

from propagule.commands.flight import envelopes, exposure, fit, predict, prepare, update

COMMANDS = (
    *prepare.COMMANDS,
    *fit.COMMANDS,
    *predict.COMMANDS,
    *update.COMMANDS,
    *envelopes.COMMANDS,
    *exposure.COMMANDS,
)
