"""Decoding clips, and analysing their samples in threads."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from fewsound import audio
from fewsound.data.clip import Clip, grouped
from fewsound.errors import FewsoundError, refuse_all
from fewsound.threads import Pool

Result = TypeVar("Result")
Analyse = Callable[[Clip, audio.Samples, float], Result]
UNREADABLE = "audio that cannot be read"


@dataclass(frozen=True)
class Unreadable:
    """Why a clip, or the recording that holds it, cannot be read."""

    clip_id: str
    message: str


def refuse_unreadable(problems: Iterable[str], option: str = "--skip-bad") -> None:
    refuse_all(f"{UNREADABLE}; repair these files, or leave them out with {option}", list(problems))


def analyse_each(
    clips: Iterable[Clip], analyse: Analyse[Result], pool: Pool
) -> Iterator[tuple[Clip, Result] | Unreadable]:
    """`analyse(clip, samples, rate)` for each clip, or why it cannot be read. Each recording is decoded once."""

    def finish(clip: Clip, samples: audio.Samples, rate: int) -> tuple[Clip, Result] | Unreadable:
        return clip, analyse(clip, samples, rate)

    def alone(clip: Clip) -> tuple[Clip, Result] | Unreadable:
        try:
            ((_, samples, rate),) = audio.read_spans(clip.audio, [clip.span])
        except FewsoundError as error:
            return Unreadable(clip.id, str(error))
        return finish(clip, samples, rate)

    def tasks() -> Iterator[Callable[[], tuple[Clip, Result] | Unreadable]]:
        for location, members in grouped(clips, "audio").items():
            if len(members) == 1:
                yield partial(alone, members[0])
                continue
            try:
                for number, samples, rate in audio.read_spans(location, [clip.span for clip in members]):
                    yield partial(finish, members[number], samples, rate)
            except FewsoundError as error:
                yield partial(Unreadable, members[0].id, str(error))

    return pool.results(tasks())


def analysed(clips: Iterable[Clip], analyse: Analyse[Result], pool: Pool) -> Iterator[tuple[Clip, Result]]:
    """As `analyse_each`, but the unreadable clips are all named in one error at the end."""
    problems = []
    for outcome in analyse_each(clips, analyse, pool):
        if isinstance(outcome, Unreadable):
            problems.append(outcome.message)
        else:
            yield outcome
    refuse_unreadable(problems)


def progress(results: Iterable[Result], total: int) -> Iterable[Result]:
    from tqdm import tqdm

    return tqdm(results, "reading audio", total, leave=False, unit="clip", delay=2, disable=None)
