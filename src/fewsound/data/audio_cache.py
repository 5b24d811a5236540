"""A recipe's cache of file digests, lengths and screenings, so that a rerun need not read the audio again."""

from pathlib import Path
from typing import Any

from fewsound.data.inventory import Cache
from fewsound.files import read_json, write_json

FILE = "audio_cache.json"


class AudioCache:
    """`audio` has each file's digest and length. Screenings are keyed by their clips; `save` drops unused ones."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE
        self._stored = read_json(self.path)
        self.audio: Cache = dict(self._stored.get("audio", {}))
        self._screenings: dict[str, Any] = {}

    def screening(self, key: str) -> dict[str, Any] | None:
        return self._stored.get("screenings", {}).get(key)

    def keep_screening(self, key: str, screening: dict[str, Any]) -> None:
        self._screenings[key] = screening

    def save(self) -> None:
        content = {"audio": self.audio, "screenings": self._screenings}
        if self.audio and content != self._stored:
            write_json(self.path, content)
