"""Training examples for the word network: random words as mel power, in rooms and through microphones."""

import math
from random import Random

import torch
from torch import Tensor

from fewsound.encoders.procedural.augment import NOISE_FRAMES, gain, uniform
from fewsound.encoders.words.settings import WordTraining
from fewsound.features.filterbank import filterbank
from fewsound.features.options import FbankOptions
from fewsound.synthesis.procedural.knobs import Knobs
from fewsound.synthesis.procedural.voices import play
from fewsound.synthesis.words.articulation import Take
from fewsound.synthesis.words.phones import Word, near_miss, random_word
from fewsound.synthesis.words.tract import FRAME_SECONDS, HIGHEST_PITCH, LOWEST_PITCH, Speakers

CPU = torch.device("cpu")
PITCHES, PHASES = 256, 8  # the size of the table of harmonic spectra


def frames_for(syllables: int) -> int:
    return 56 + 16 * syllables


def _curves(count: int, points: int) -> Tensor:
    """Smooth random curves [count, 1, points], with a deviation of about one."""
    return torch.nn.functional.interpolate(torch.randn(count, 1, 7), points, mode="linear", align_corners=True)


class Utterances:
    """Draws from torch's global generator. Speech is made as mel power, which costs far less than waveforms."""

    def __init__(self, fbank: FbankOptions, settings: WordTraining) -> None:
        self.fbank, self.settings = fbank, settings
        weights = filterbank(fbank).mel
        self.widths = weights.sum(0)
        self.hertz = torch.linspace(0, fbank.sample_frequency / 2, len(weights)) @ weights / self.widths
        self.harmonics = self._harmonics()
        white = torch.randn(NOISE_FRAMES * fbank.shift, generator=torch.Generator().manual_seed(0))
        self.noise = (noise := filterbank(fbank)(white)) / noise.mean(0)

    def _harmonics(self) -> Tensor:
        """Mel power [pitches, phases, bands] of pulse trains, at an average density of one."""
        fbank = self.fbank
        angles = torch.arange(fbank.length + (PHASES - 1) * fbank.shift) * (math.tau / fbank.sample_frequency)
        pitches = torch.logspace(math.log10(LOWEST_PITCH), math.log10(HIGHEST_PITCH), PITCHES).tolist()
        trains = [(torch.arange(f, fbank.sample_frequency / 2, f)[:, None] * angles).cos().sum(0) for f in pitches]
        power = filterbank(fbank)(torch.stack(trains))
        return power / power.sum(2).mean(1)[:, None, None] * self.widths.sum() / self.widths

    def _noise(self, like: Tensor) -> Tensor:
        count, frames, _ = like.shape
        return self.noise[torch.randint(len(self.noise) - frames, (count, 1)) + torch.arange(frames)]

    def batch(self) -> tuple[Tensor, Tensor]:
        """Mel power [2 x words, frames, bands] and the phone of each frame: one take of each word, then another."""
        rng, settings = Random(int(torch.randint(2**60, ()))), self.settings
        syllables = rng.choices(list(settings.syllables), list(settings.syllables.values()))[0]
        words: dict[Word, None] = {}
        while len(words) < settings.batch:
            missing = words and rng.random() < settings.near_misses
            words[near_miss(next(reversed(words)), rng) if missing else random_word(syllables, rng)] = None
        power, phones = self.spoken([*words, *words], frames_for(syllables), rng)
        return self.recorded(power, phones > 0), phones

    def other_sounds(self, voice: str) -> Tensor:
        """Mel power of a voice of the procedural generator, recorded as words are, and as long as they may be."""
        generator = torch.Generator().manual_seed(int(torch.randint(2**60, ())))
        power = filterbank(self.fbank)(play(voice, Knobs(self.settings.batch, 1, 0, generator)))[:, : frames_for(4)]
        power = power / power.amax((1, 2), keepdim=True).clamp_min(1e-10) + 1e-12
        frames = power.shape[1]
        return self.recorded(power, torch.arange(frames) < torch.randint(15, frames, (len(power), 1)))

    def spoken(self, words: list[Word], frames: int, rng: Random) -> tuple[Tensor, Tensor]:
        """Each word by another voice, with a peak of one."""
        takes = [Take(word, self.settings.accent, rng).segments for word in words]
        speech = Speakers(takes, frames, self.hertz).speak()
        rows = (speech.pitch[..., 0] / LOWEST_PITCH).log() * ((PITCHES - 1) / math.log(HIGHEST_PITCH / LOWEST_PITCH))
        harmonics = self.harmonics[rows.round().long(), torch.randint(PHASES, rows.shape)]
        power = (speech.voiced * harmonics + speech.noisy * self._noise(harmonics)) * self.widths
        power[:, 1:] = torch.lerp(power[:, 1:], power[:, :-1], 0.2)  # frames overlap
        return power / power.amax((1, 2), keepdim=True), speech.phones

    def recorded(self, power: Tensor, sounding: Tensor) -> Tensor:
        """In a room, among other sounds, through a microphone, and cut more or less closely around `sounding`."""
        settings, (count, frames, bands) = self.settings, power.shape
        times, hertz, height = torch.arange(frames)[:, None], self.hertz, torch.linspace(0, 1, bands)

        def between(low: float, high: float) -> Tensor:
            return uniform(low, high, count, CPU)

        def chance(share: float) -> Tensor:
            return between(0, 1) < share

        delays = (times - times.T) * FRAME_SECONDS
        echoes = gain(-60 * delays.relu() / between(0.1, 0.8)) * (delays > 0)
        echoes *= gain(between(-25, 2)) * chance(settings.rooms) / echoes[:, :, :1].sum(1, keepdim=True)
        ringing = gain(4 * _curves(count, bands) + between(-15, 3) * (height - 0.2))
        power = power + echoes @ power * ringing * self._noise(power)
        power = power * gain(between(0, 3) * torch.randn(count, 1, bands))  # early reflections
        energy = power.sum(2)
        loud = energy > energy.amax(1, keepdim=True) * gain(between(-35, -15))[:, 0]
        sounding = torch.where(chance(0.4)[:, 0], loud, sounding)

        others = power.roll(1, 0).flip(1) * gain(between(-45, -18)) * chance(0.15)
        knock = (times - between(0, frames)).floor()
        knock = gain(between(-45, -8) - between(3, 20) * knock.abs()) * (knock >= 0) * chance(0.3)
        power = power + others + knock * (hertz / hertz[0]) ** between(-1.5, 0.2) * self._noise(power)
        power = power * power.sum(2, keepdim=True).clamp_min(1e-3) ** (between(-0.4, 0.2) * chance(0.3))  # gain control

        colour = gain(5 * _curves(count, bands) + between(-35, 8) * height + between(0, 25) * (-25 * height).exp())
        loudest = power.sum(2, keepdim=True).amax(1, keepdim=True)
        level = loudest * gain(between(*settings.noise_db) + between(0, 3) * _curves(count, frames).mT)
        power = power + self._noise(power) * level * (colour / colour.sum(2, keepdim=True))
        power = power * gain(settings.response_db * between(0, 1.5) * _curves(count, bands) + between(-6, 14) * height)
        top = torch.where(chance(settings.narrow), between(3300, 4000), between(5000, 12_000))
        power = power * gain(-0.15 * (hertz - top).relu()) / (1 + (between(0, 1) ** 2 * 350 / hertz) ** 6)

        passed = sounding.cumsum(1)[..., None]
        first, end = (passed == 0).sum(1, keepdim=True), (passed < passed[:, -1:]).sum(1, keepdim=True) + 1
        loose = chance(1 - settings.trimmed) * frames
        return power * (times >= first - between(-2, 6) - loose) * (times < end + between(-3, 14) + loose)
