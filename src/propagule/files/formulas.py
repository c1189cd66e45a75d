"""The apostrophe that keeps text in a CSV file from acting as a spreadsheet formula, and its removal."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import polars as pl

# Text that already looks escaped is escaped again, so that every name is read back as it was.
_RISKY = r"'*\s*[=+\-@]"
_HARMLESS = r"^[+-]([\d.,]*\d[\d.,]*([eE][+-]?\d+)?)?$"


def escaped(cells: pl.Series) -> pl.Series:
    risky = cells.str.contains(f"^{_RISKY}")
    if not risky.any():
        return cells
    risky &= ~cells.str.contains(_HARMLESS)
    return ("'" + cells).zip_with(risky.fill_null(False), cells)


def unescaped(cells: pl.Series) -> pl.Series:
    return cells.str.replace(f"^'({_RISKY})", "${1}") if cells.str.starts_with("'").any() else cells


def unescaped_text(text: str) -> str:
    return text[1:] if text[:1] == "'" and re.match(_RISKY, text[1:]) else text
