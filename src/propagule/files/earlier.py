"""The summary of an earlier command's result, for a command that builds on it."""

from __future__ import annotations

from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from propagule.errors import InputError
from propagule.files.output import FORMAT_VERSION, SUMMARY
from propagule.stored import check_version

Figures = TypeVar("Figures", bound=BaseModel)


class _Header(BaseModel):
    command: str
    format_version: int


def read_summary(folder: Path, command: str, figures: type[Figures]) -> Figures:
    """The wanted figures from a folder that `command` wrote."""
    mend = f"Give the folder that `propagule {command}` wrote with --out."
    try:
        content = (folder / SUMMARY).read_bytes()
        header = _Header.model_validate_json(content)
        if header.command != command:
            raise InputError(f"{folder} holds the result of `{header.command}`. {mend}")
        check_version(header.format_version, FORMAT_VERSION, folder)
        return figures.model_validate_json(content)
    except OSError as error:
        raise InputError(f"{folder / SUMMARY} cannot be opened: {error.strerror}. {mend}") from None
    except ValidationError:
        raise InputError(f"{folder / SUMMARY} is damaged. {mend}") from None
