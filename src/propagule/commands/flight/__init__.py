"""The flight commands."""

from propagule.commands.flight import fit, predict

COMMANDS = (*fit.COMMANDS, *predict.COMMANDS)
