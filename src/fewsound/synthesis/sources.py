"""The generators, by the names that --pretrain and `fewsound synth` take."""

from fewsound.synthesis import colored
from fewsound.synthesis.demo import DEMO
from fewsound.synthesis.procedural.listening import PROCEDURAL
from fewsound.synthesis.words.listening import WORDS

PRETRAINING = {generator.name: generator for generator in (*colored.GENERATORS, PROCEDURAL)}
ALL = PRETRAINING | {DEMO.name: DEMO, WORDS.name: WORDS}
