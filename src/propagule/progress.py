"""Progress on long jobs. The library announces it; whichever face is in use shows it."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol, TypeVar

T = TypeVar("T")


class Display(Protocol):
    def track(self, items: Iterable[T], label: str, total: int) -> Iterable[T]: ...

    def say(self, message: str) -> None: ...


class Messages:
    """Messages on standard error, without bars. Other processes can share it, as their lines do not overwrite."""

    def track(self, items: Iterable[T], label: str, total: int) -> Iterable[T]:
        return items

    def say(self, message: str) -> None:
        print(message, file=sys.stderr)


_display: ContextVar[Display | None] = ContextVar("display", default=None)


@contextmanager
def shown_on(display: Display | None) -> Iterator[None]:
    """Send the progress of the enclosed work to `display`, or nowhere."""
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)


def for_other_processes() -> Display | None:
    """What a local worker process may show, so that its compiling is announced too."""
    return Messages() if isinstance(_display.get(), Messages) else None


def track(items: Iterable[T], label: str, total: int) -> Iterable[T]:
    display = _display.get()
    return items if display is None else display.track(items, label, total)


def say(message: str) -> None:
    if display := _display.get():
        display.say(message)
