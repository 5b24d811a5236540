"""The generators, by the names that --pretrain and `fewsound synth` take."""

from fewsound.synthesis import colored
from fewsound.synthesis.demo import DEMO
from fewsound.synthesis.procedural.listening import PROCEDURAL

PRETRAINING = {generator.name: generator for generator in (*colored.GENERATORS, PROCEDURAL)}
ALL = PRETRAINING | {DEMO.name: DEMO}
