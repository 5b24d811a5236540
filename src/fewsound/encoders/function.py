"""A user's own function from samples to a vector, or to frames, as an encoder."""

import inspect
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fewsound import audio, limits
from fewsound.encoders.base import Encoder
from fewsound.encoders.embedding import Block, Embedding
from fewsound.encoders.loudness import measured_statistics
from fewsound.errors import FewsoundError

SHORTEST_SECONDS = 0.1  # a shorter clip is padded with zeros
MOST_VALUES = 2**16
TOLERANCE = 0.02  # the relative difference up to which two outputs are the same
_CALLING = threading.RLock()  # a user's function need not be thread-safe


class FunctionEncoder(Encoder):
    """Wraps `function(samples, rate)`, which returns a vector [size] or frames [steps, size].

    Frames are pooled to their mean and deviation. The function is called by one thread at a time. It is never stored:
    a model keeps only its name, and its output for a test sound, by which it is recognised when it is given again.

    Args:
        function: Gets mono float32 samples, without the digital silence at their ends.
        rate: Every clip is resampled to this rate, so that the function cannot tell recorders apart by theirs.
        name: For messages and tables; by default, the function's own.

    Example:
        >>> SoundClassifier(encoder=FunctionEncoder(my_function, rate=48_000))  # doctest: +SKIP
    """

    kind, augmented = "function", False
    function: Callable[[audio.Samples, int], Any]

    def __init__(self, function: Callable[[audio.Samples, int], Any], rate: int = 16_000, name: str = "") -> None:
        super().__init__()
        self.name = name or _name_of(function)
        if not (isinstance(rate, int) and limits.LOWEST_RATE <= rate <= limits.HIGHEST_RATE):
            raise FewsoundError(
                f"the rate of the encoder {self.name} must be an integer from {limits.LOWEST_RATE:,} "
                f"to {limits.HIGHEST_RATE:,}, not {rate!r}"
            )
        self.__dict__["function"] = function  # if it is a torch module, its device and mode stay the user's
        self.rate = rate
        output = self._output(_test_sound(rate))
        self.gives_frames, self.width = output.ndim == 2, output.shape[-1]
        names = ("mean", "deviation") if self.gives_frames else ("vector",)
        self.blocks = [Block(name, self.width, 1 / len(names), 1 / len(names)) for name in names]
        self.probe = self._pooled(output)
        if not self.gives(self._pooled(self._output(_test_sound(rate)))):
            raise FewsoundError(
                f"the encoder {self.name} gives different values for the same sound. "
                "Turn off its dropout, dither or random crops; for a torch module, call .eval()"
            )

    def description(self) -> dict[str, Any]:
        return {"name": self.name, "rate": self.rate, "frames": self.gives_frames, "size": self.width}

    def weights(self) -> dict[str, Tensor]:
        return {"probe": self.probe}

    def gives(self, probe: Tensor) -> bool:
        """Whether `probe` is this function's embedding of the test sound."""
        return probe.shape == self.probe.shape and bool((probe - self.probe).norm() <= TOLERANCE * self.probe.norm())

    def sketch(self) -> list[float]:
        """A few coarse numbers that change with the function's output, but hardly ever with rounding."""
        length = max(float(self.probe.norm()), 1e-30)
        directions = np.random.RandomState(0).standard_normal((3, len(self.probe))) @ self.probe.numpy() / length
        return [round(float(value), 2) + 0.0 for value in (np.log(length), *directions)]  # -0.0 becomes 0.0

    def is_stored_as(self, description: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> bool:
        """Whether this is the function that a model was trained with, whatever it is called now."""
        same = {**description, "name": self.name} == self.description()
        return same and "probe" in tensors and self.gives(tensors["probe"])

    def embed(self, samples: audio.Samples, rate: float) -> Embedding:
        return self(torch.from_numpy(self.prepare(samples, rate))[None])[0]

    def forward(self, waveforms: Tensor) -> Embedding:
        embeddings = [
            Embedding(self._pooled(self._output(waveform.numpy())), measured_statistics(waveform, self.rate))
            for waveform in waveforms.cpu()
        ]
        return Embedding.stack(embeddings).to(waveforms.device)

    def _output(self, samples: audio.Samples) -> Tensor:
        """[size] or [steps, size]. A leading axis for a batch of one is dropped from frames."""
        given = np.pad(samples, (0, max(0, round(SHORTEST_SECONDS * self.rate) - len(samples))))  # always a copy
        clip = f"a clip of {len(given) / self.rate:.2f} s"
        try:
            with _CALLING, torch.no_grad():
                result = self.function(given, self.rate)
                values = _as_floats(result)
        except Exception as error:
            raise FewsoundError(f"the encoder {self.name} failed on {clip}: {type(error).__name__}: {error}") from error
        values = values[0] if values.ndim == 3 and len(values) == 1 else values
        if values.ndim not in (1, 2) or not values.numel() or values.shape[-1] > MOST_VALUES:
            raise FewsoundError(
                f"the encoder {self.name} must return a vector [size] or frames [steps, size], with a size from 1 to "
                f"{MOST_VALUES:,}; for {clip} it returned shape {list(values.shape)}"
            )
        if not values.abs().max() < 1e15:  # the variance of larger values would overflow
            raise FewsoundError(f"the encoder {self.name} returned NaN, infinite or absurdly large values for {clip}")
        return values

    def _pooled(self, output: Tensor) -> Tensor:
        if (output.ndim == 2, output.shape[-1]) != (self.gives_frames, self.width):
            raise FewsoundError(
                f"the encoder {self.name} returned shape {list(output.shape)}, but for another clip "
                f"[{'steps, ' * self.gives_frames}{self.width}]. The size must not depend on the clip"
                + ("; if its result is [size, steps], transpose it" if self.gives_frames else "")
            )
        return torch.cat([output.mean(0), output.std(0, correction=0)]) if self.gives_frames else output


def same_function(
    description: Mapping[str, Any], tensors: Mapping[str, Tensor], offered: Sequence[FunctionEncoder]
) -> FunctionEncoder:
    """The offered function that a model was trained with. If several fit, the one with the stored name."""
    name = description["name"]
    for encoder in sorted(offered, key=lambda encoder: encoder.name != name):
        if encoder.is_stored_as(description, tensors):
            return encoder
    if offered:
        raise FewsoundError(
            f"this model was trained with the function {name!r} at {description['rate']!r} Hz, and "
            f"{' or '.join(encoder.name for encoder in offered)} gives other values. Give that function, or train again"
        )
    raise FewsoundError(
        f"this model was trained with the function {name!r}, and opening a model never runs code. Give the function "
        "again: with --encoder MODULE:FUNCTION, or in Python with SoundClassifier.load(folder, encoder=function)"
    )


def _as_floats(result: Any) -> Tensor:
    """A copy, as the function may reuse its array."""
    if isinstance(result, Tensor):
        result = result.detach().cpu().to(torch.promote_types(result.dtype, torch.float32)).numpy()
    if (array := np.asarray(result)).dtype.kind not in "biuf":
        raise TypeError(
            f"it must return real numbers, not {type(result).__name__ if array.dtype == 'O' else array.dtype}"
        )
    return torch.from_numpy(array.astype(np.float32, order="C"))


def _name_of(function: Any) -> str:
    """As in mymodule:embed, with the name of the file for a script."""
    named = inspect.unwrap(getattr(function, "func", function))  # that of a partial
    named = named if inspect.isroutine(named) else type(named)
    file = getattr(inspect.getmodule(named), "__file__", None)
    is_package = not file or Path(file).stem == "__init__"
    return f"{named.__module__ if is_package else Path(str(file)).stem}:{named.__name__}"


def _test_sound(rate: int) -> audio.Samples:
    """A rising tone in noise, one second long. RandomState's numbers are the same in every release of numpy."""
    time = np.arange(rate) / rate
    sound = 0.4 * np.sin(0.4 * np.pi * rate * time**2) * np.exp(-2 * time)
    return (sound + 0.02 * np.random.RandomState(0).standard_normal(rate)).astype(np.float32)
