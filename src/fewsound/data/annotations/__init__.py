"""Long recordings with timed labels: Audacity label tracks, Raven selection tables and CSVs of events."""

from fewsound.data.annotations.pairing import read_annotations
from fewsound.data.annotations.recordings import AnnotatedRecording, Annotations
from fewsound.data.annotations.tables import Annotation

__all__ = ["AnnotatedRecording", "Annotation", "Annotations", "read_annotations"]
