"""What users store for later: JSON that names its kind and format version, and is checked when opened."""

from __future__ import annotations

import json
from pathlib import Path
from typing import ClassVar, Self

from pydantic import BaseModel, ValidationError

from propagule.errors import InputError


def check_version(found: object, known: int, source: object) -> None:
    if found != known:
        raise InputError(
            f"{source} has format version {found!r}, but this Propagule reads version {known}. "
            "Upgrade Propagule to open files from a newer release."
        )


class Stored(BaseModel):
    """Base of each stored model, fit or plan. A released version must open in every later release."""

    KIND: ClassVar[str]
    MADE_BY: ClassVar[str]
    FORMAT_VERSION: ClassVar[int] = 1

    def write(self, path: Path) -> None:
        content = {"kind": self.KIND, "format_version": self.FORMAT_VERSION, **self.model_dump(mode="json")}
        path.write_text(json.dumps(content, ensure_ascii=False) + "\n", encoding="utf-8")

    @classmethod
    def read(cls, path: Path) -> Self:
        mend = f"Give the folder that `{cls.MADE_BY}` wrote with --out."
        try:
            content = json.loads(path.read_bytes())
        except OSError as error:
            raise InputError(f"{path} cannot be opened: {error.strerror}. {mend}") from None
        except (ValueError, RecursionError):
            raise InputError(f"{path} is damaged, or is not a {cls.KIND}. {mend}") from None
        if not isinstance(content, dict) or content.get("kind") != cls.KIND:
            raise InputError(f"{path} is not a {cls.KIND}. {mend}")
        check_version(content.get("format_version"), cls.FORMAT_VERSION, path)
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            fault = error.errors()[0]
            place = "".join(f"{part}: " for part in fault["loc"])
            raise InputError(f"{path} is damaged ({place}{fault['msg']}). Run `{cls.MADE_BY}` again.") from None
