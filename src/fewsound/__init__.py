"""Sound classifiers from a few recordings."""

from typing import TYPE_CHECKING, Any

from fewsound.errors import FewsoundError

if TYPE_CHECKING:
    from fewsound.features.filterbank import fbank

__version__ = "0.1.0"
__all__ = ["FewsoundError", "fbank"]


def __getattr__(name: str) -> Any:
    """Import torch only for callers who need it: it takes about a second."""
    if name == "fbank":
        from fewsound.features.filterbank import fbank

        return fbank
    raise AttributeError(f"module 'fewsound' has no attribute {name!r}")
