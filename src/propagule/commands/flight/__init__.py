"""The flight commands."""

from propagule.commands.flight import exposure, fit, predict, prepare, update

COMMANDS = (*prepare.COMMANDS, *fit.COMMANDS, *predict.COMMANDS, *update.COMMANDS, *exposure.COMMANDS)
