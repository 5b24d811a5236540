"""An inventory of speech sounds, and random words made of them. No word of any language is listed.

Frequencies are in Hz, and are round values for an adult male. Levels are in dB, relative to a stressed vowel.
"""

# ruff: noqa: RUF001  (the letters are those of the International Phonetic Alphabet)

from random import Random
from typing import NamedTuple

Formants = tuple[float, float, float]


class Hiss(NamedTuple):
    """The spectrum of turbulence: a peak, its slopes in dB an octave, and a floor below the peak."""

    peak: float
    rise: float
    fall: float
    floor: float


class Place(NamedTuple):
    """Where a consonant narrows the tract."""

    locus: Formants
    pull: float  # how far the second and third formants move from the locus to the vowel's
    hiss: Hiss  # a peak of 0 follows the second formant
    friction: float  # the level of a fricative
    burst: float  # the level of a stop's release


class Consonant(NamedTuple):
    manner: str
    place: str
    voiced: bool
    share: float  # how often it is drawn
    accents: str = ""  # what some speakers say instead


class Syllable(NamedTuple):
    onset: tuple[str, ...]
    nucleus: tuple[str, ...]  # one vowel, or the two ends of a diphthong
    coda: tuple[str, ...]
    stressed: bool


Word = tuple[Syllable, ...]

VOWELS: dict[str, Formants] = {
    "i": (285, 2250, 2950),
    "ɪ": (400, 1950, 2580),
    "e": (430, 2080, 2650),
    "ɛ": (560, 1780, 2520),
    "æ": (690, 1660, 2450),
    "a": (760, 1330, 2500),
    "ɑ": (700, 1100, 2520),
    "ʌ": (620, 1230, 2520),
    "ɔ": (550, 880, 2500),
    "o": (450, 860, 2400),
    "ʊ": (440, 1120, 2350),
    "u": (335, 950, 2280),
    "ʉ": (350, 1500, 2280),
    "y": (295, 1750, 2150),
    "ø": (430, 1500, 2280),
    "ɚ": (470, 1330, 1680),
    "ə": (500, 1450, 2480),
}
VOWEL_SHARES = dict.fromkeys(VOWELS, 1.0) | {"i": 1.8, "u": 1.2, "y": 0.3, "ø": 0.3, "ʉ": 0.5, "ə": 0.3, "ɚ": 0.6}
VOWEL_ACCENTS = {
    "i": "ɪ", "ɪ": "ie", "e": "ɪɛ", "ɛ": "eæ", "æ": "ɛa", "a": "ɑæʌ", "ɑ": "aɔ", "ʌ": "aɑɔə", "ɔ": "oɑ",
    "o": "ɔʊ", "ʊ": "uo", "u": "ʉʉʊ", "ʉ": "u", "y": "ʉ", "ø": "ə", "ɚ": "əø", "ə": "ɪɛʌ",
}  # fmt: skip
SHORT_VOWELS = "ɪɛʌʊə"
DIPHTHONGS = ("aɪ", "aɪ", "ɑe", "ei", "ɛi", "aʊ", "ao", "ou", "ʌu", "ɔɪ", "iə", "uə")
GLIDING = {"i": "ɪi", "e": "ei", "o": "ou", "u": "ʉu", "ɔ": "oə", "æ": "ɛə"}  # one vowel, in two accents

PLACES = {
    "lips": Place((240, 850, 2150), 0.62, Hiss(1200, 3, 3, -10), -27, -20),
    "teeth": Place((270, 1450, 2600), 0.35, Hiss(6000, 4, 2, -10), -28, -22),
    "ridge": Place((250, 1750, 2680), 0.35, Hiss(5000, 30, 6, -30), -13, -14),
    "behind ridge": Place((260, 1950, 2600), 0.3, Hiss(2800, 36, 7, -32), -10, -11),
    "palate": Place((250, 2200, 2950), 0.2, Hiss(3300, 30, 10, -28), -17, -14),
    "velum": Place((250, 1900, 2250), 0.75, Hiss(0, 30, 14, -24), -20, -13),
    "glottis": Place((500, 1500, 2500), 1.0, Hiss(0, 10, 10, -20), -60, -60),
}
APPROXIMANTS: dict[str, Formants] = {
    "w": (300, 650, 2250),
    "j": (265, 2200, 3000),
    "ɹ": (350, 1080, 1520),
    "l": (340, 1250, 2750),
}
DARK_L, FINAL_R = (440, 850, 2650), (470, 1250, 1680)

CONSONANTS = {
    "p": Consonant("stop", "lips", False, 3),
    "t": Consonant("stop", "ridge", False, 6, "ʦ"),
    "k": Consonant("stop", "velum", False, 5),
    "b": Consonant("stop", "lips", True, 2.5, "p"),
    "d": Consonant("stop", "ridge", True, 3.5, "t"),
    "g": Consonant("stop", "velum", True, 2, "k"),
    "ʦ": Consonant("affricate", "ridge", False, 0.6, "s"),
    "ʧ": Consonant("affricate", "behind ridge", False, 1.2, "ʃ"),
    "ʤ": Consonant("affricate", "behind ridge", True, 0.8, "ʒʧ"),
    "f": Consonant("fricative", "lips", False, 3),
    "θ": Consonant("fricative", "teeth", False, 1, "fst"),
    "s": Consonant("fricative", "ridge", False, 6),
    "ʃ": Consonant("fricative", "behind ridge", False, 2, "ç"),
    "ç": Consonant("fricative", "palate", False, 0.4, "ʃ"),
    "x": Consonant("fricative", "velum", False, 0.6, "h"),
    "v": Consonant("fricative", "lips", True, 2.2, "fbw"),
    "ð": Consonant("fricative", "teeth", True, 0.6, "dz"),
    "z": Consonant("fricative", "ridge", True, 2, "s"),
    "ʒ": Consonant("fricative", "behind ridge", True, 0.5, "ʃ"),
    "ʁ": Consonant("fricative", "velum", True, 0.5, "xɾ"),
    "h": Consonant("aspirate", "glottis", False, 1.5),
    "m": Consonant("nasal", "lips", True, 4),
    "n": Consonant("nasal", "ridge", True, 7),
    "ŋ": Consonant("nasal", "velum", True, 1, "n"),
    "ɾ": Consonant("tap", "ridge", True, 1.5, "ɹ"),
    "w": Consonant("approximant", "lips", True, 2.5, "v"),
    "j": Consonant("approximant", "palate", True, 2),
    "ɹ": Consonant("approximant", "ridge", True, 4.5, "ɾɾʁ"),
    "l": Consonant("approximant", "ridge", True, 4.5),
}
PHONES = ("silence", *VOWELS, *CONSONANTS)
_CONSONANT_SHARES = {name: consonant.share for name, consonant in CONSONANTS.items()}


def _draw(shares: dict[str, float], rng: Random) -> str:
    return rng.choices(list(shares), list(shares.values()))[0]


def _onset(rng: Random) -> tuple[str, ...]:
    kind = rng.random()
    if kind < 0.13:
        return ()
    if kind < 0.25:
        return rng.choice("ptkbdgfθʃ"), rng.choice("ɹɹɹllwjɾ")
    if kind < 0.3:
        return rng.choice("sssʃ"), rng.choice("pttkmnlw")
    return (_draw(_CONSONANT_SHARES, rng),)


def _nucleus(stressed: bool, rng: Random) -> tuple[str, ...]:
    if not stressed and rng.random() < 0.3:
        return ("ə",)
    return tuple(rng.choice(DIPHTHONGS)) if rng.random() < (0.27 if stressed else 0.12) else (_draw(VOWEL_SHARES, rng),)


def _coda(last: bool, rng: Random) -> tuple[str, ...]:
    kind = rng.random()
    if kind < (0.35 if last else 0.75):
        return ()
    if last and kind > 0.85:
        return rng.choice("nnmlɹsfkptx"), rng.choice("ttssdzkʧ")
    consonant = _draw(_CONSONANT_SHARES, rng)
    return () if consonant in "hwj" else (consonant,)


def random_word(syllables: int, rng: Random) -> Word:
    stress = 0 if rng.random() < 0.4 else rng.randrange(syllables)
    return tuple(
        Syllable(_onset(rng), _nucleus(number == stress, rng), _coda(number == syllables - 1, rng), number == stress)
        for number in range(syllables)
    )


def near_miss(word: Word, rng: Random) -> Word:
    """Another word, which differs in the onset, nucleus or coda of one syllable."""
    while True:
        number, part = rng.randrange(len(word)), rng.choice(("onset", "nucleus", "coda"))
        syllable = word[number]
        changed = syllable._replace(**{part: getattr(random_word(len(word), rng)[number], part)})
        if changed != syllable:
            return (*word[:number], changed, *word[number + 1 :])
