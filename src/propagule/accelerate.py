"""Compile loops with numba, but only once a job repays loading it."""

import atexit
import functools
import gc
import pkgutil
import threading
from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeVar

from propagule import progress

P = ParamSpec("P")
R = TypeVar("R")

# About as many loop steps as Python runs in the time that numba takes to load.
STEPS_WORTH_COMPILING = 400_000

_unregistered: list[Callable[..., Any]] = []
_compiling = threading.Lock()


def collect_garbage_seldom() -> None:
    """For a process of our own, never a user's script. The libraries make very many lasting objects.

    Searching these for cycles, as they load and again at exit, would take a quarter of a small command's time.
    """
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)


def helper(function: Callable[P, R]) -> Callable[P, R]:
    """Let kernels call a function. Keep it in their file: numba's cache misses edits elsewhere."""
    _unregistered.append(function)
    return function


class Kernel(Generic[P, R]):
    """Decorator for a loop that is compiled on first use, cached on disk and run without the GIL."""

    def __init__(self, function: Callable[P, R]) -> None:
        self.interpreted = function
        self._compiled: Callable[P, R] | None = None
        self._steps = 0

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return (self._compiled or self._compile())(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process is sent the name, so that it uses its own compiled kernel."""
        return pkgutil.resolve_name, (f"{self.interpreted.__module__}:{self.interpreted.__qualname__}",)

    def sized(self, steps: int) -> Callable[P, R]:
        """The kernel for a job of about `steps` loop steps: plain Python until compiling pays."""
        self._steps += steps
        return self.interpreted if self._compiled is None and self._steps < STEPS_WORTH_COMPILING else self

    def _compile(self) -> Callable[P, R]:
        with _compiling:
            if self._compiled is None:
                from numba import njit
                from numba.extending import register_jitable

                _announce_compiles()
                while _unregistered:
                    register_jitable(error_model="numpy", forceinline=True)(_unregistered.pop())
                self._compiled = njit(cache=True, nogil=True, error_model="numpy")(self.interpreted)
            return self._compiled


@functools.cache
def _announce_compiles() -> None:
    from numba.core import event

    @functools.cache
    def announce() -> None:
        progress.say("Compiling for this computer. This takes a few seconds, on the first run only.")

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            announce()

        def on_end(self, _: object) -> None:
            """Numba requires this method; only the start is news."""

    event.register("numba:compile", Listener())
