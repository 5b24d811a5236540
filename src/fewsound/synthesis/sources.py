"""The generators, by the names that --pretrain and `fewsound synth` take."""

from fewsound.synthesis import colored
from fewsound.synthesis.demo import DEMO

PRETRAINING = {generator.name: generator for generator in colored.GENERATORS}
ALL = PRETRAINING | {DEMO.name: DEMO}
