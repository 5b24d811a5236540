"""One take of a word, as a string of segments with targets for the formants and for the sources of sound."""

import math
from random import Random
from typing import NamedTuple

from fewsound.synthesis.words.phones import (
    APPROXIMANTS,
    CONSONANTS,
    DARK_L,
    FINAL_R,
    GLIDING,
    PHONES,
    PLACES,
    SHORT_VOWELS,
    VOWEL_ACCENTS,
    VOWELS,
    Formants,
    Syllable,
    Word,
)

OFF = -100.0  # dB
NUMBERS = {phone: number for number, phone in enumerate(PHONES)}


class Segment(NamedTuple):
    phone: int  # in PHONES
    seconds: float
    f1: float
    f2: float
    f3: float
    openness: float  # 0 for a closure, 1 for a vowel. Formants move during the more open of two neighbours
    glide: float  # seconds that formants take to move to or from this segment
    edge: float  # seconds that the sources take
    voicing: float = OFF
    aspiration: float = OFF
    friction: float = OFF
    nasal: float = 0.0
    muffled: float = 0.0  # 1 when the voice is heard only through the walls of the tract
    peak: float = 1000.0  # this and the rest are a Hiss
    rise: float = 0.0
    fall: float = 0.0
    floor: float = 0.0


class Take:
    """A speaker's accent and pace, and the chance of the moment. `segments` begin and end with silence."""

    def __init__(self, word: Word, accent: float, rng: Random) -> None:
        self.rng, self.accent = rng, accent * rng.uniform(0.3, 1.7)
        self.aspirating, self.prevoicing = rng.random() < 0.7, rng.random() < 0.45
        self.segments: list[Segment] = []
        for number, syllable in enumerate(word):
            self._syllable(syllable, number == 0, number == len(word) - 1)
        pace = self._about(1.15 * len(word) ** -0.25, 0.22)
        spoken = [part._replace(seconds=part.seconds * pace) for part in self.segments]
        first, last = spoken[0], spoken[-1]
        fade = rng.uniform(0.04, 0.22) if last.voicing > -20 else last.edge * 3
        self.segments = [
            Segment(0, 0, *first[2:5], 0, 0.01, rng.uniform(0.5, 2.5) * first.edge),
            *spoken,
            Segment(0, 0, *last[2:5], 0, 0.01, fade, aspiration=OFF),
        ]

    def _about(self, value: float, deviation: float) -> float:
        return value * math.exp(self.rng.gauss(0, deviation))

    def _add(self, phone: str, seconds: float, formants: Formants, *motion: float, **sources: float) -> None:
        self.segments.append(Segment(NUMBERS[phone], self._about(seconds, 0.24), *formants, *motion, **sources))

    def _varied(self, formants: Formants, amount: float = 1.0) -> Formants:
        f1, f2, f3 = formants
        return self._about(f1, 0.075 * amount), self._about(f2, 0.055 * amount), self._about(f3, 0.04 * amount)

    def _said(self, phone: str) -> str:
        others = VOWEL_ACCENTS[phone] if phone in VOWELS else CONSONANTS[phone].accents
        return self.rng.choice(others) if others and self.rng.random() < self.accent else phone

    def _syllable(self, syllable: Syllable, first: bool, last: bool) -> None:
        rng, vowels = self.rng, [self._said(vowel) for vowel in syllable.nucleus]
        if len(vowels) == 1 and vowels[0] in GLIDING and rng.random() < 2 * self.accent:
            vowels = list(GLIDING[vowels[0]])
        elif len(vowels) == 2 and "".join(vowels) in GLIDING.values() and rng.random() < 2 * self.accent:
            vowels = [next(plain for plain, ends in GLIDING.items() if list(ends) == vowels)]
        reduction = rng.uniform(-0.1, 0.2 if syllable.stressed else 0.4)
        targets = [self._varied(_between(VOWELS[vowel], VOWELS["ə"], reduction)) for vowel in vowels]
        level = rng.gauss(0, 1.5) if syllable.stressed else rng.gauss(-5, 3)
        for number, phone in enumerate(syllable.onset):
            following = APPROXIMANTS.get(syllable.onset[-1], targets[0]) if number == 0 else targets[0]
            plain = number > 0 or not (syllable.stressed or first)
            self._consonant(self._said(phone), following, level, first and number == 0, False, plain)

        seconds = (0.12 if vowels[0] in SHORT_VOWELS else 0.17) if len(vowels) == 1 else 0.21
        seconds *= (1 if syllable.stressed else 0.6) * (rng.uniform(1, 1.6) if last else 0.9)
        if syllable.coda:
            seconds *= 0.95 if CONSONANTS[syllable.coda[0]].voiced else 0.75
        elif last:
            seconds *= 1.2
        if len(vowels) == 1:  # no vowel stands quite still
            vowels, targets = vowels * 2, [targets[0], self._varied(targets[0], 0.9)]
        else:
            targets[1] = _between(targets[1], targets[0], rng.uniform(-0.1, 0.45))
        for end, neighbours in enumerate((syllable.onset[-1:], syllable.coda[:1])):
            for phone in neighbours:
                f1, f2, f3 = APPROXIMANTS.get(phone, PLACES[CONSONANTS[phone].place].locus)
                share = rng.uniform(0, 0.55 if phone in "ɹjw" or f2 > targets[end][1] + 500 else 0.2) / (1 + end)
                targets[end] = _between(targets[end], ((f1 + targets[end][0]) / 2, f2, f3), share)
        nasal_ends = [any(p in "mnŋ" for p in side) for side in (syllable.onset[-1:], syllable.coda[:1])]
        for vowel, target, nasal, drop in zip(vowels, targets, nasal_ends, (0, rng.uniform(-1, 10)), strict=True):
            voicing = level - (drop if last else drop / 3) + 5 * math.log(target[0] / 550)
            nasality = rng.uniform(0.1, 0.62) if nasal else rng.uniform(0, 0.12)
            glide = seconds * rng.uniform(0.6, 1.1)
            self._add(vowel, seconds / 2, target, 1, glide, seconds * 0.7, voicing=voicing, nasal=nasality)

        for number, phone in enumerate(syllable.coda):
            if phone == "ɹ" and rng.random() < 2 * self.accent:
                self._add("ə", 0.07, self._varied(_between(targets[1], VOWELS["ə"], 0.6)), 1, 0.1, 0.1, voicing=-7)
            else:
                final = last and number == len(syllable.coda) - 1
                self._consonant(self._said(phone), targets[1], level - 3, False, final, not final, coda=True)
        if last:
            self._ending()

    def _ending(self) -> None:
        rng, end = self.rng, self.segments[-1]
        if end.voicing > -20 and rng.random() < 0.6:  # the voice trails off
            tail = end._replace(voicing=end.voicing - rng.uniform(6, 22), muffled=rng.uniform(0, 1), edge=0.12)
            self.segments.append(tail._replace(seconds=rng.uniform(0.03, 0.14)))
        if rng.random() < 0.25:  # a breath out
            formants = _between(self.segments[-1][2:5], VOWELS["ə"], 0.5)
            self._add("silence", 0.07, formants, 0.9, 0.08, 0.06, aspiration=rng.uniform(-42, -22))

    def _consonant(
        self, phone: str, vowel: Formants, level: float, initial: bool, final: bool, plain: bool, coda: bool = False
    ) -> None:
        """`vowel` is the neighbour that colours it, and `level` the syllable's. A `plain` stop is hardly aspirated."""
        rng, (manner, place_name, voiced, *_) = self.rng, CONSONANTS[phone]
        place = PLACES[place_name]
        _, f2, f3 = _between(place.locus, vowel, min(1, rng.gauss(place.pull, 0.1)))
        if place_name == "velum":
            f2 = min(2350, vowel[1] * 1.22)
            f3 = max(f2 + 300, 2200)
        formants = self._varied((place.locus[0] + (0 if voiced else 80), f2, f3))
        glide = self._about(0.065 if place_name == "velum" else 0.05, 0.25)
        rounding = (vowel[1] / 1600) ** 0.2
        hiss = {
            "peak": self._about(place.hiss.peak * rounding or f2 * 1.08, 0.13),
            "rise": self._about(place.hiss.rise, 0.35),
            "fall": place.hiss.fall + rng.gauss(0, 3),
            "floor": place.hiss.floor + rng.gauss(0, 5),
        }
        long = rng.uniform(1, 1.6) if final else 1 if initial else 0.8

        if manner == "approximant":
            target = {"ɹ": FINAL_R, "l": DARK_L}[phone] if coda and phone in "ɹl" else APPROXIMANTS[phone]
            if phone == "l" and rng.random() < 0.3:
                target = (330, 1550, 2700)
            target = self._varied(_between(target, vowel, rng.uniform(0, 0.3)))
            glide, edge = (0.05, 0.025) if phone == "l" and not coda else (self._about(0.11, 0.25), 0.07)
            self._add(phone, 0.085 * long, target, 0.9, glide, edge, voicing=level - rng.uniform(2, 10))
        elif manner == "nasal":
            self._add(
                phone,
                0.085 * long,
                formants,
                0.1,
                glide,
                0.02,
                voicing=level - rng.uniform(2, 19 if final else 13),
                nasal=1,
            )
        elif manner == "aspirate":
            self._add(phone, 0.075, vowel, 0.9, 0.03, 0.03, aspiration=rng.gauss(-20, 5))
        elif manner == "tap":
            for _ in range(rng.choice((1, 1, 2))):
                self._add(phone, 0.018, formants, 0.8, 0.03, 0.012, voicing=level - 7)
                self._add(phone, 0.022, formants, 0.2, 0.035, 0.012, voicing=level - rng.uniform(12, 24), muffled=0.4)
        elif manner == "fricative":
            friction = place.friction + rng.gauss(0, 5.5) - 4 * voiced
            voicing = level - rng.uniform(8, 28 if final else 20) if voiced else OFF
            sources = {"friction": friction, "voicing": voicing, "muffled": rng.uniform(0.4, 0.9) * voiced}
            sources["aspiration"] = min(friction - 8, rng.gauss(-38, 6))
            self._add(phone, (0.08 if voiced else 0.115) * long, formants, 0.2, glide, 0.03, **sources, **hiss)
        else:
            bar = rng.uniform(-26, -12) if voiced and (self.prevoicing or not initial) else OFF
            if bar > OFF or not initial:
                self._add(
                    phone, 0.07 * long * (0.8 if voiced else 1), formants, 0, glide, 0.016, voicing=bar, muffled=1
                )
            if manner == "affricate":
                friction, voicing = place.friction + rng.gauss(0, 5), bar - 3
                self._add(phone, 0.07 * long, formants, 0.2, glide, 0.012, friction=friction, voicing=voicing, **hiss)
            elif not (coda and rng.random() < 0.3):  # else it is not released
                burst = place.burst + rng.gauss(-3 * voiced - 4 * coda, 5)
                hiss |= {"rise": hiss["rise"] * 0.6, "floor": hiss["floor"] * 0.75}
                hiss["peak"] *= 0.8 if place_name == "ridge" else 1
                seconds = (0.01 if place_name == "lips" else 0.022) * (rng.uniform(1, 3) if final else 1)
                self._add(phone, seconds, formants, 0.1, glide, 0.006, friction=burst, aspiration=burst - 9, **hiss)
                if final and rng.random() < 0.2:
                    self._add(phone, 0.05, VOWELS["ə"], 0.9, 0.05, 0.02, voicing=rng.gauss(-16, 4) if voiced else OFF)
                elif not voiced:
                    seconds = 0.055 if final or (self.aspirating and not plain) else 0.012
                    sources = {"aspiration": rng.gauss(-28 if coda else -19, 4), "friction": burst - rng.uniform(3, 16)}
                    towards = _between(formants, VOWELS["ə"] if coda else vowel, 0.65)
                    self._add(phone, seconds, towards, 0.9, 0.04, 0.018, **sources, **hiss)


def _between(start: Formants, end: Formants, share: float) -> Formants:
    f1, f2, f3 = (low + share * (high - low) for low, high in zip(start, end, strict=True))
    return f1, f2, f3
