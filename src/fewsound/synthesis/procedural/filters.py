"""What colours a sound: resonances that may move, the body of an object, and a room."""

import torch
from torch import Tensor

from fewsound.synthesis.procedural.knobs import Knobs
from fewsound.synthesis.procedural.signals import (
    BLOCK,
    RATE,
    SAMPLES,
    clock,
    convolved,
    decay,
    decibels,
    filtered,
    level,
    ringing,
    stretched,
)

MODES = 48


def _octaves(knobs: Knobs) -> Tensor:
    """The frequencies of `filtered`, in octaves above 1 kHz."""
    return (torch.linspace(0, RATE / 2, BLOCK + 1, device=knobs.device).clamp_min(15) / 1000).log2()


def _shape(knobs: Knobs, name: str, centre: tuple[float, float]) -> Tensor:
    """Decibels at each frequency: a plateau with a slope on either side, under bumps and fine ripple."""
    octaves = _octaves(knobs)
    offset, width = octaves - (knobs.log(f"{name}centre", *centre) / 1000).log2(), knobs.linear(f"{name}width", 0, 2)
    gains = -knobs.log(f"{name}low slope", 2, 24) * (-offset - width).relu()
    gains = gains - knobs.log(f"{name}high slope", 1.5, 18) * (offset - width).relu()
    places, widths = -3 + 6 * knobs.fixed(6) + 2 * knobs.spread * knobs.noise(6), knobs.log("bump widths", 0.08, 0.8, 6)
    heights = knobs.linear(f"{name}bumps", 2, 16) * knobs.linear("bump heights", -0.7, 1, 6)
    bumps = heights[..., None] / (1 + ((octaves - places[..., None]) / widths[..., None]) ** 2)
    ripple = stretched(torch.lerp(knobs.fixed(96), knobs.fresh(96), 0.4), BLOCK + 1)
    return gains + bumps.sum(1) + knobs.linear(f"{name}ripple", 0, 24) * ripple


def coloured(
    knobs: Knobs, sound: Tensor, centre: tuple[float, float], motion: Tensor | None = None, name: str = ""
) -> Tensor:
    """Filter a sound around a frequency in the range `centre`. `motion` slides the filter, in octaves."""
    gains = decibels(_shape(knobs, name, centre))[:, None]
    if motion is not None:
        slide = 2 ** -stretched(motion, SAMPLES // BLOCK)[..., None]
        source = (slide * torch.arange(BLOCK + 1, device=knobs.device)).round().long().clamp_max(BLOCK)
        gains = gains.expand_as(source).gather(2, source)
    return filtered(sound, gains)


def spoken(knobs: Knobs, sound: Tensor, mouth: Tensor, tongue: Tensor) -> Tensor:
    """Filter a sound by the formants of a tube. `mouth` moves the first, and `tongue` the second, in octaves."""
    first = (knobs.log("tract", 350, 1500) / 1000).log2()
    mouth, tongue = (stretched(control, SAMPLES // BLOCK) for control in (mouth, tongue))
    vowel, width = knobs.linear("vowel", -0.3, 0.3, 4).T[..., None], knobs.log("formant width", 0.1, 0.4)
    gains = knobs.linear("formant floor", 0.02, 0.1)[..., None]
    for number, moved in enumerate((mouth, 0.6 * tongue, 0.2 * tongue, 0.1 * mouth)):
        place = first + torch.tensor(1 + 1.7 * number).log2() + vowel[number] / (1 + number / 2) + moved
        distance = (_octaves(knobs) - place[..., None]) * ((1 + number / 2) / width[..., None])
        gains = gains + 1 / (1 + distance**2)
    return filtered(sound, gains)


def dying_noise(knobs: Knobs, seconds: Tensor, dulling: Tensor) -> Tensor:
    """Noise that falls by 60 dB in `seconds` at 1 kHz, and faster by the power `dulling` of frequency above."""
    times = clock(knobs, SAMPLES // BLOCK)[:, None]
    damping = 6.9 / seconds * 2 ** (dulling * _octaves(knobs))
    slowest = damping.amin(1, keepdim=True).maximum(0.5 * 6.9 / seconds)
    tail = filtered(knobs.noise(SAMPLES), decay((damping - slowest)[:, None] * times))
    return level(tail * decay(slowest * clock(knobs, SAMPLES)))


def bodies(knobs: Knobs, seconds: tuple[float, float], count: int = 1) -> list[Tensor]:
    """The responses of like objects that ring for a time in the range `seconds`: damped modes, and a thud."""
    number = torch.arange(MODES, device=knobs.device)
    scatter = knobs.sometimes("inharmonicity", 0.85, 0.2, 1) * (knobs.fixed(MODES) - 0.5)
    ratios = (1 + number + scatter + 0.5 * knobs.spread * knobs.noise(MODES)) ** knobs.linear("mode spacing", 0.5, 1.5)
    ring, dulling = knobs.log("ring", *seconds), knobs.linear("dulling", 0, 1.1)
    damping = 6.9 / ring * ratios**dulling * knobs.log("mode damping", 0.5, 2, MODES)
    gains = decibels(knobs.linear("mode gains", -20, 0, MODES)) * (number < knobs.log("modes", 2, 90))
    hertz = knobs.log("lowest mode", 60, 3500) * ratios
    thud = dying_noise(knobs, ring * knobs.log("thud length", 0.05, 1), 0.6 * dulling)
    thud = thud * decibels(knobs.linear("thud", -25, 20))
    sizes = [2 ** (other * (knobs.fixed() - 0.5)) for other in range(count)]
    return [level(ringing(hertz * size, damping, gains * decibels(4 * knobs.noise(MODES)))) + thud for size in sizes]


def in_room(knobs: Knobs, sound: Tensor) -> Tensor:
    """Each take is heard in a room of its own, from a distance of its own."""
    response = dying_noise(knobs, 0.12 * 12 ** knobs.fresh(), 0.5 * knobs.fresh())
    response *= decibels(38 * knobs.fresh() - 34) / SAMPLES**0.5
    response[:, 0] = 1
    return convolved(sound, response)
