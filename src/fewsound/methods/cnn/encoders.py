"""The encoders that --encoder names. They are identified during planning, and loaded only by jobs that need them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fewsound.encoders.huggingface.checkpoint import Checkpoint
from fewsound.encoders.names import FunctionName, parse_name
from fewsound.encoders.procedural.settings import SHIPPED_ENCODER, CnnSettings, EncoderDescription
from fewsound.engine.job import Job
from fewsound.errors import FewsoundError
from fewsound.evaluation.results import Condition, folder_name
from fewsound.hashing import digest
from fewsound.methods.cnn.conditions import cnn_condition
from fewsound.methods.cnn.jobs import CopyEncoder, TrainEncoder
from fewsound.methods.settings import RETRAIN, MethodOptions

if TYPE_CHECKING:
    from fewsound.encoders.base import Encoder
    from fewsound.encoders.joined import JoinedEncoder
    from fewsound.encoders.procedural.encoder import ProceduralEncoder


@dataclass(eq=False)
class Procedural:
    """A procedural encoder, with the shipped parts that always go with one. `job` makes its folder."""

    name: str
    job: Job
    description: EncoderDescription

    @property
    def needs(self) -> list[Job]:
        return [self.job]

    @property
    def cache(self) -> Path:
        return self.job.folder.with_name(f"{self.name}_embeddings")

    @cached_property
    def identity(self) -> Any:
        """The files of the other shipped parts."""
        others = sorted(set(SHIPPED_ENCODER.parents[1].glob("*/shipped/encoder.*")) - set(SHIPPED_ENCODER.iterdir()))
        return [_digest(path) for path in others]

    @cached_property
    def primary(self) -> ProceduralEncoder:
        from fewsound.encoders.procedural.encoder import ProceduralEncoder

        return ProceduralEncoder.load(self.job.folder)

    @cached_property
    def parts(self) -> Sequence[Encoder]:
        from fewsound.encoders.registry import join

        return join(self.primary, []).parts


@dataclass(eq=False)
class Outside:
    """A Hugging Face model or a user's function."""

    source: Checkpoint | FunctionName
    pretrain_dir: Path
    needs: Sequence[Job] = ()

    def __post_init__(self) -> None:
        self.identity = self._identity()  # now, so that a faulty function is refused before any work

    @property
    def name(self) -> str:
        return self.source.short

    @property
    def cache(self) -> Path:
        return self.pretrain_dir / "cnn_outside" / f"{folder_name(self.name)}_embeddings"

    def _identity(self) -> Any:
        """For a function, its file and its output for a test sound, which shows a change in what the file loads."""
        if isinstance(self.source, Checkpoint):
            return self.source.description() | {"name": self.source.name}
        from fewsound.encoders.function import FunctionEncoder

        if not isinstance(function := self.parts[0], FunctionEncoder):
            raise FewsoundError(f"--encoder: {self.source} is not a function")
        file = self.source.file
        return function.description() | {"file": file and _digest(file), "output": function.sketch()}

    @cached_property
    def parts(self) -> Sequence[Encoder]:
        from fewsound.encoders.registry import load_part

        return [load_part(self.source)]


@dataclass(eq=False)
class Joined:
    """The encoders of one model. If `outside` are `alone`, the procedural one takes no part in classification."""

    procedural: Procedural
    outside: Sequence[Outside] = ()
    alone: bool = False

    @property
    def members(self) -> list[Procedural | Outside]:
        return [self.procedural, *self.outside]

    @property
    def condition(self) -> Condition:
        shape = None if self.alone else self.procedural.description.shape
        return cnn_condition(shape, self.procedural.name, [one.name for one in self.outside])

    @cached_property
    def encoder(self) -> JoinedEncoder:
        """What `fewsound train` makes of the same names, before it has heard any clip."""
        from fewsound.encoders.registry import join

        return join(None if self.alone else self.procedural.primary, [one.parts[0] for one in self.outside])


def planned_encoders(options: MethodOptions, settings: CnnSettings) -> list[Joined]:
    """One for each list of names in --encoder. An encoder that several of them have is made once."""
    sources = {name: name if name == RETRAIN else parse_name(name) for names in options.encoder for name in names}
    default = options.defaults.cnn
    if RETRAIN not in sources and (settings.shape, settings.pretrain) != (default.shape, default.pretrain):
        raise FewsoundError("cnn.shape and cnn.pretrain are the settings of a new encoder: add --encoder retrain")
    several = sum(isinstance(source, Path) and source != SHIPPED_ENCODER for source in sources.values()) > 1
    members = {source: _member(source, options, settings, several) for source in [SHIPPED_ENCODER, *sources.values()]}
    by_cache: dict[Path, object] = {}
    for source, member in members.items():
        if (other := by_cache.setdefault(member.cache, source)) != source:
            raise FewsoundError(f"--encoder: {other} and {source} would both be called {member.name}; rename one")
    planned = {}
    for names in options.encoder:
        own = list(dict.fromkeys(members[sources[name]] for name in names))
        procedural = [member for member in own if isinstance(member, Procedural)]
        if len(procedural) > 1:
            raise FewsoundError(
                "--encoder: a model has only one procedural encoder; to compare two, put a comma between"
            )
        primary = procedural[0] if procedural else members[SHIPPED_ENCODER]
        assert isinstance(primary, Procedural)
        joined = Joined(primary, [member for member in own if isinstance(member, Outside)], alone=not procedural)
        planned[joined.condition] = joined
    return list(planned.values())


def _member(
    source: str | Path | Checkpoint | FunctionName, options: MethodOptions, settings: CnnSettings, several: bool
) -> Procedural | Outside:
    """`several` folders of procedural encoders are told apart by their names."""
    folder = options.pretrain_dir / "cnn_procedural"
    if isinstance(source, str):
        settings.pretrain.divided(options.nproc)
        job = TrainEncoder(folder / "retrained", settings.shape, settings.pretrain, options.seed)
        return Procedural("retrained", job, EncoderDescription(shape=settings.shape))
    if isinstance(source, Path):
        name = "shipped" if source == SHIPPED_ENCODER else f"given_{folder_name(source.name)}" if several else "given"
        return Procedural(name, CopyEncoder(folder / name, source), EncoderDescription.read(source))
    return Outside(source, options.pretrain_dir)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return digest(file)
