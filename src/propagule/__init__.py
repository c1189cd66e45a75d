"""Propagule: an offline toolkit for pest risk analysis.

Topics are imported by name (``from propagule import flight, network``), so that importing the package
itself loads nothing heavy.
"""

from propagule.errors import InputError

__all__ = ["InputError", "__version__"]
__version__ = "0.2.0"
