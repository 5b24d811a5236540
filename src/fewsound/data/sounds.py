"""The samples of clips."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from fewsound import audio
from fewsound.data.clip import Clip, grouped
from fewsound.errors import FewsoundError

Result = TypeVar("Result")
UNREADABLE = "audio that cannot be read"


def analysed(
    clips: Iterable[Clip],
    analyse: Callable[[Clip, audio.Samples, int], Result],
    problems: list[str],
    mapper: Callable[..., Iterator[Any]] = map,
) -> Iterator[tuple[Clip, Result]]:
    """`analyse(clip, samples, rate)` for each clip, decoding each recording once. Failures go to `problems`."""

    def analyse_recording(members: Sequence[Clip]) -> list[tuple[Clip, Result]] | str:
        try:
            samples, rate = audio.read(members[0].audio)
        except (FewsoundError, OSError) as error:
            return str(error)
        spans = [clip.segment or (0, -1) for clip in members]
        parts = [samples[round(start * rate) : None if end == -1 else round(end * rate)] for start, end in spans]
        return [(clip, analyse(clip, part, rate)) for clip, part in zip(members, parts, strict=True)]

    for results in mapper(analyse_recording, grouped(clips, "audio").values()):
        if isinstance(results, str):
            problems.append(results)
        else:
            yield from results
