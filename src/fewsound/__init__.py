"""Sound classifiers from a few recordings."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fewsound.errors import FewsoundError

if TYPE_CHECKING:
    from fewsound.features.filterbank import fbank
    from fewsound.model.estimator import SoundClassifier

__version__ = "0.5.0"
__all__ = ["FewsoundError", "SoundClassifier", "fbank"]
_LATE = {"SoundClassifier": "model.estimator", "fbank": "features.filterbank"}


def __getattr__(name: str) -> Any:
    """Import torch only for callers who need it: it takes about a second."""
    if name in _LATE:
        return getattr(import_module(f"fewsound.{_LATE[name]}"), name)
    raise AttributeError(f"module 'fewsound' has no attribute {name!r}")
