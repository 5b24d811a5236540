"""Limits on input. Larger input is refused before time or memory is spent on it."""

from fewsound.errors import FewsoundError

LOWEST_RATE, HIGHEST_RATE = 1000, 768_000
CHANNELS = 64
CLIP_SECONDS, CLIP_SAMPLES = 3600, 2**28
PIPED_BYTES = 2**32
GAP_SECONDS = 24 * 3600  # if the timestamps of a recording skip more in all, they are damaged
CLASSES = 1000
CNN_CLIPS = 20_000


def require_format(rate: float, channels: int = 1) -> None:
    if not LOWEST_RATE <= rate <= HIGHEST_RATE:
        raise FewsoundError(f"has a rate of {rate:g} Hz; the limits are {LOWEST_RATE:,} and {HIGHEST_RATE:,} Hz")
    if channels > CHANNELS:
        raise FewsoundError(f"has {channels} channels; the limit is {CHANNELS}")


def require_length(samples: float, rate: float) -> None:
    if samples > (longest := min(CLIP_SECONDS * rate, CLIP_SAMPLES)):
        raise FewsoundError(
            f"is longer than the limit for one clip, {longest / rate / 60:.0f} minutes at {rate:g} Hz; "
            "list its parts with start and end, or use detect"
        )


def require_piped_bytes(count: int) -> None:
    if count > PIPED_BYTES:
        raise FewsoundError(f"delivers more than the limit for a pipe that is read whole, {PIPED_BYTES >> 30} GiB")


def require_classes(count: int) -> None:
    if count > CLASSES:
        raise FewsoundError(f"these clips have {count:,} classes; the limit is {CLASSES:,}")


def require_cnn_clips(count: int) -> None:
    if count > CNN_CLIPS:
        raise FewsoundError(f"the cnn takes at most {CNN_CLIPS:,} labelled clips, and these are {count:,}")
