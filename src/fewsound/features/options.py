"""Front ends: Kaldi's filterbank options, or the plain waveform."""

import re
import sys
from functools import cache
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from fewsound.config import Config
from fewsound.errors import FewsoundError
from fewsound.files import read_text
from fewsound.limits import HIGHEST_RATE, LOWEST_RATE

# Options of compute-fbank-feats that are about input and output rather than features, and the values accepted.
_IO_OPTIONS = {
    "allow_downsample": ("true", "false"),
    "allow_upsample": ("true", "false"),
    "channel": ("-1",),
    "debug_mel": ("false",),
    "max_feature_vectors": ("-1",),
    "min_duration": ("0", "0.0"),
    "output_format": ("kaldi",),
}
_CHANNELS = (
    "--channel cannot select a channel here. Where Kaldi takes one channel (the first, for -1), fewsound mixes them "
    "all, so features agree only for mono audio. Remove the line, and if you want a single channel, select it in "
    "wav.scp, as in 'sox in.wav -t wav - remix 1 |'"
)


@cache
def _warn_once(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr)


class FbankOptions(Config, frozen=True):
    """The options of compute-fbank-feats, with its defaults."""

    sample_frequency: float = Field(default=16000.0, ge=LOWEST_RATE, le=HIGHEST_RATE)
    frame_length: float = Field(default=25.0, gt=0, le=2000)
    frame_shift: float = Field(default=10.0, gt=0, le=60_000)
    snip_edges: bool = True
    dither: NonNegativeFloat = 1.0
    remove_dc_offset: bool = True
    preemphasis_coefficient: float = Field(default=0.97, ge=0, le=1)
    window_type: Literal["povey", "hamming", "hanning", "sine", "rectangular", "blackman"] = "povey"
    blackman_coeff: float = 0.42
    round_to_power_of_two: bool = True
    num_mel_bins: int = Field(23, ge=3, le=1024)
    low_freq: NonNegativeFloat = 20.0
    high_freq: float = 0.0
    vtln_low: float = 100.0
    vtln_high: float = -500.0
    vtln_warp: PositiveFloat = 1.0
    use_power: bool = True
    use_log_fbank: bool = True
    use_energy: bool = False
    raw_energy: bool = True
    energy_floor: NonNegativeFloat = 0.0
    htk_compat: bool = False
    subtract_mean: bool = False

    @property
    def length(self) -> int:
        """Samples in a frame."""
        return int(self.sample_frequency * 0.001 * self.frame_length)

    @property
    def shift(self) -> int:
        """Samples from one frame to the next."""
        return int(self.sample_frequency * 0.001 * self.frame_shift)

    @property
    def fft_size(self) -> int:
        return 1 << (self.length - 1).bit_length() if self.round_to_power_of_two else self.length

    @property
    def top_freq(self) -> float:
        """The upper edge of the mel bands in Hz; as in Kaldi, a high_freq of 0 or less counts from Nyquist."""
        return self.high_freq if self.high_freq > 0 else self.sample_frequency / 2 + self.high_freq

    @property
    def columns(self) -> int:
        """Features in a frame."""
        return self.num_mel_bins + self.use_energy

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.length < 2 or self.shift < 1:
            raise ValueError("frame-length and frame-shift are in milliseconds, and these are shorter than a sample")
        if not self.low_freq < self.top_freq <= self.sample_frequency / 2:
            raise ValueError("low-freq must lie below high-freq, and high-freq at or below half the sample frequency")
        return self

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a Kaldi configuration file: one --name=value on each line."""
        values = {}
        for number, line in enumerate(read_text(path).splitlines(), 1):
            if not (line := line.partition("#")[0].strip()):
                continue
            if not (option := re.fullmatch(r"--([\w-]+)(?:\s*=\s*(.+))?", line)):
                raise FewsoundError(f"{path}, line {number}: expected --name=value, not '{line}'")
            name, value = option[1].replace("-", "_").lower(), option[2] or "true"
            if name not in _IO_OPTIONS:
                values[name] = value
            elif value.lower() not in _IO_OPTIONS[name]:
                reason = _CHANNELS if name == "channel" else f"only --{option[1]}={_IO_OPTIONS[name][0]} is supported"
                raise FewsoundError(f"{path}, line {number}: {reason}")
            elif name == "channel":
                _warn_once(f"{path}, line {number}: {_CHANNELS}")
        return cls.parse(values, path)

    def as_conf(self) -> str:
        """The text of a configuration file that Kaldi and `read` both accept."""
        return "".join(f"--{name.replace('_', '-')}={str(value).lower()}\n" for name, value in self)


class Waveform(Config, frozen=True):
    """The samples themselves, as a matrix of one column."""

    sample_frequency: int = Field(ge=LOWEST_RATE, le=HIGHEST_RATE)

    @property
    def shift(self) -> int:
        return 1

    @property
    def columns(self) -> int:
        return 1


FrontEnd = FbankOptions | Waveform
FRONT_ENDS: dict[str, type[FrontEnd]] = {"fbank": FbankOptions, "waveform": Waveform}


def kind_of(front_end: FrontEnd) -> str:
    """The name under which a front end is stored."""
    return next(name for name, kind in FRONT_ENDS.items() if isinstance(front_end, kind))
