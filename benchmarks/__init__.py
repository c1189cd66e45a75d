"""Each feature beside its peer. Run all with ``python -m benchmarks``, or one with ``python -m benchmarks.NAME``."""

from benchmarks import harness

__all__ = ["harness"]
