"""Finding one exact version of a model's files, in a folder or on the Hugging Face Hub.

Only JSON and safetensors files are fetched and read, so neither code nor pickles are ever loaded.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from safetensors import SafetensorError, safe_open

from fewsound.errors import FewsoundError
from fewsound.files import read_json
from fewsound.hashing import digest, fingerprint

if TYPE_CHECKING:
    from torch import Tensor

MODEL_TYPES = ("whisper", "wav2vec2", "audio-spectrogram-transformer", "clap", "clap_audio_model")
POOLING = 1  # the version of this package's choice of layers, margins and pooling weights
CONFIG, PREPROCESSOR, PROCESSOR = "config.json", "preprocessor_config.json", "processor_config.json"
WEIGHTS, SHARD_INDEX = "model.safetensors", "model.safetensors.index.json"
HUB_NAME = re.compile(r"(?P<name>\w[\w.-]*/\w[\w.-]*)(@(?P<revision>\w[\w./-]*))?", re.ASCII)
COMMIT = re.compile("[0-9a-f]{40}")


@dataclass(frozen=True)
class Checkpoint:
    """The files of a model on this machine. `name` is its name on the Hub, or None for a folder of the user's."""

    folder: Path
    name: str | None = None

    def __str__(self) -> str:
        return self.name or str(self.folder)

    @classmethod
    def in_folder(cls, folder: Path) -> Self:
        _require_extra(folder)
        if not (folder / CONFIG).is_file():
            raise FewsoundError(f"{folder} is not a Hugging Face model: it has no {CONFIG}")
        return cls(folder.resolve())._checked()

    @classmethod
    def on_hub(cls, name: str, revision: str | None = None) -> Self:
        """Without a revision, the copy in the local cache if there is one, and otherwise the newest."""
        _require_extra(name)
        from huggingface_hub import try_to_load_from_cache

        with _hub_errors(name, revision):
            if revision is None or COMMIT.fullmatch(revision):
                cached = try_to_load_from_cache(name, CONFIG, revision=revision)
                if isinstance(cached, str):
                    with suppress(FewsoundError):  # an earlier download was not finished
                        return cls(Path(cached).parent, name)._checked()
            return cls._downloaded(name, revision)._checked()

    @classmethod
    def _downloaded(cls, name: str, revision: str | None) -> Self:
        from huggingface_hub import hf_hub_download
        from huggingface_hub.errors import RemoteEntryNotFoundError

        checkpoint = cls(Path(hf_hub_download(name, CONFIG, revision=revision)).parent, name)
        checkpoint._require_supported()
        for alternatives in ((PREPROCESSOR, PROCESSOR), (WEIGHTS, SHARD_INDEX)):
            for file in alternatives:
                with suppress(RemoteEntryNotFoundError):
                    hf_hub_download(name, file, revision=checkpoint.revision)
                    break
        for path in checkpoint._weight_files():
            hf_hub_download(name, path.name, revision=checkpoint.revision)
        return checkpoint

    @property
    def short(self) -> str:
        """For tables."""
        return self.name or f"folder_{self.folder.name}"

    def description(self) -> dict[str, Any]:
        """That of the encoder which these files make."""
        return {"name": str(self), "revision": self.revision, "pooling": POOLING}

    @cached_property
    def revision(self) -> str:
        """The commit on the Hub or, for a folder, a digest of its settings and weights."""
        if self.name:
            return self.folder.name
        digests = []
        for path in self._weight_files():
            with path.open("rb") as file:
                digests.append(digest(file))
        return fingerprint(self.config, self.preprocessor, digests)

    @cached_property
    def config(self) -> dict[str, Any]:
        return read_json(self.folder / CONFIG)

    @cached_property
    def preprocessor(self) -> dict[str, Any]:
        """The settings of the model's front end."""
        if (self.folder / PREPROCESSOR).is_file():
            return read_json(self.folder / PREPROCESSOR)
        processor = read_json(self.folder / PROCESSOR) if (self.folder / PROCESSOR).is_file() else {}
        if not isinstance(settings := processor.get("feature_extractor"), dict):
            raise FewsoundError(f"{self} has no {PREPROCESSOR}; save the model's feature extractor beside it")
        return settings

    def tensors(self, wanted: str) -> dict[str, Tensor]:
        """Those whose names match the pattern `wanted`, each under the pattern's first group."""
        tensors: dict[str, Tensor] = {}
        for path in self._weight_files():
            try:
                with safe_open(path, "pt") as file:
                    matches = filter(None, (re.fullmatch(wanted, key) for key in file.offset_keys()))
                    tensors |= {match[1]: file.get_tensor(match[0]) for match in matches}
            except SafetensorError as error:
                raise FewsoundError(f"{path} is damaged ({error}); delete it, and copy or download it again") from None
        return tensors

    def _weight_files(self) -> list[Path]:
        if (self.folder / WEIGHTS).is_file():
            return [self.folder / WEIGHTS]
        if not (self.folder / SHARD_INDEX).is_file():
            raise FewsoundError(
                f"{self} has no {WEIGHTS}. Weights in other formats, such as pytorch_model.bin, are pickles that can "
                "run code, and are not loaded. If you trust this model, load it with transformers, save it with "
                "save_pretrained, and give that folder"
            )
        shards = read_json(self.folder / SHARD_INDEX).get("weight_map")
        names = sorted(set(map(str, shards.values()))) if isinstance(shards, dict) else []
        if not names or not all(re.fullmatch(r"[\w.-]+\.safetensors", name) for name in names):
            raise FewsoundError(f"the {SHARD_INDEX} of {self} must list safetensors files in the same folder")
        return [self.folder / name for name in names]

    def _require_supported(self) -> None:
        if not self.config:
            raise FewsoundError(f"the {CONFIG} of {self} is damaged")
        if str(kind := self.config.get("model_type")) not in MODEL_TYPES:
            raise FewsoundError(
                f"{self} is a model of type '{kind}'; the supported ones are Whisper, wav2vec 2.0, AST and CLAP. "
                "To use another, give a function that calls it: see docs/encoders.md"
            )

    def _checked(self) -> Self:
        self._require_supported()
        if missing := [path.name for path in self._weight_files() if not path.is_file()]:
            raise FewsoundError(f"{self} is incomplete: {missing[0]} is missing")
        _ = self.preprocessor
        return self


def _require_extra(model: object) -> None:
    if not find_spec("transformers"):
        raise FewsoundError(
            f"the encoder {model} needs the transformers package. Install fewsound with its extra, as in "
            '`pip install "/path/to/clone[huggingface]"`, or for the recipes run `utils/install.sh huggingface`'
        )


@contextmanager
def _hub_errors(name: str, revision: str | None) -> Iterator[None]:
    from huggingface_hub import errors

    try:
        yield
    except errors.GatedRepoError:
        raise FewsoundError(f"{name} is gated: accept its terms on huggingface.co, then run `hf auth login`") from None
    except errors.RevisionNotFoundError:
        raise FewsoundError(f"{name} has no revision {revision} on the Hugging Face Hub") from None
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        raise FewsoundError(
            f"{name} is neither a folder nor a model on the Hugging Face Hub. Check the spelling; "
            "for a private model, run `hf auth login`"
        ) from None
    except errors.RemoteEntryNotFoundError:
        raise FewsoundError(f"{name} on the Hugging Face Hub lacks its {CONFIG} or a file of weights") from None
    except FewsoundError:
        raise
    except Exception as error:  # the Hub's client passes on the errors of its HTTP and transfer libraries
        reason = (str(error.__cause__ or error).strip() or type(error).__name__).splitlines()[0]
        raise FewsoundError(
            f"{name}{f' at revision {revision}' if revision else ''} is not in the local Hugging Face cache, and could "
            f"not be downloaded ({reason}). Check the name and the connection, or give a folder that holds the model"
        ) from None
