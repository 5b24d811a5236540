"""The samples of clips."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TypeVar

from fewsound import audio
from fewsound.data.clip import Clip, grouped
from fewsound.errors import FewsoundError, refuse_all
from fewsound.threads import Pool

Result = TypeVar("Result")
UNREADABLE = "audio that cannot be read"


def refuse_unreadable(problems: list[str], option: str = "--skip-bad") -> None:
    refuse_all(f"{UNREADABLE}; mend these, or leave them out with {option}", problems)


def analysed(
    clips: Iterable[Clip],
    analyse: Callable[[Clip, audio.Samples, int], Result],
    pool: Pool,
    problems: list[str] | None = None,
) -> Iterator[tuple[Clip, Result]]:
    """`analyse(clip, samples, rate)` for each clip, decoding each recording once.

    Unreadable ones are all named in one error at the end or, if `problems` is given, left out and named there.
    """

    def finish(clip: Clip, samples: audio.Samples, rate: int) -> tuple[Clip, Result] | str:
        return clip, analyse(clip, samples, rate)

    def alone(clip: Clip) -> tuple[Clip, Result] | str:
        try:
            ((_, samples, rate),) = audio.read_spans(clip.audio, [clip.span])
        except FewsoundError as error:
            return str(error)
        return finish(clip, samples, rate)

    def tasks() -> Iterator[Callable[[], tuple[Clip, Result] | str]]:
        for location, members in grouped(clips, "audio").items():
            if len(members) == 1:
                yield partial(alone, members[0])
                continue
            try:
                for number, samples, rate in audio.read_spans(location, [clip.span for clip in members]):
                    yield partial(finish, members[number], samples, rate)
            except FewsoundError as error:
                yield partial(str, error)

    found = [] if problems is None else problems
    for outcome in pool.results(tasks()):
        if isinstance(outcome, str):
            found.append(outcome)
        else:
            yield outcome
    if problems is None:
        refuse_unreadable(found)


def progress(results: Iterable[Result], total: int) -> Iterable[Result]:
    from tqdm import tqdm

    return tqdm(results, "reading audio", total, leave=False, unit="clip", delay=2, disable=None)
