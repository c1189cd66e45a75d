"""The flight commands."""

from propagule.commands.flight import fit, predict, update

COMMANDS = (*fit.COMMANDS, *predict.COMMANDS, *update.COMMANDS)
