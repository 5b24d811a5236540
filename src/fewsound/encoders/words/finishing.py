"""The two linear maps that are fitted to a trained word network, on generated sound alone."""

import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn

from fewsound.encoders.words.network import WordNetwork
from fewsound.encoders.words.utterances import Utterances
from fewsound.synthesis.procedural.listening import NAMES

SHRINKAGE = 2  # of the covariance within words, in units of its mean variance
PROBE_PENALTY = 100


@torch.no_grad()
def finish(network: WordNetwork, utterances: Utterances, batches: int) -> None:
    """Fit `whitening` on takes of words, and `probe` on them and the voices of the procedural generator."""
    network.eval()
    words = [network(utterances.batch()[0]) for _ in range(batches)]
    _fit_whitening(network.whitening, torch.cat([heard.parts.unflatten(0, (2, -1)) for heard in words], 1))
    others = [network(utterances.other_sounds(NAMES[number % len(NAMES)])) for number in range(batches)]
    _fit_probe(network.probe, *(torch.cat([heard.summary() for heard in side]) for side in (words, others)))


def _fit_whitening(layer: nn.Linear, takes: Tensor) -> None:
    """From the parts of two takes: [2, words, parts, channels]."""
    first, second = nn.functional.normalize(takes, dim=3).flatten(1, 2)
    variances, directions = torch.linalg.eigh((first - second).T.cov())
    layer.weight.copy_((directions * (variances / variances.mean() + SHRINKAGE).rsqrt()).T)
    layer.bias.copy_(-layer.weight @ first.mean(0))


def _fit_probe(layer: nn.Linear, words: Tensor, others: Tensor) -> None:
    rows = torch.cat([words, others]).double()
    mean, deviation = rows.mean(0), rows.std(0).mean()
    regression = LogisticRegression(C=1 / PROBE_PENALTY, class_weight="balanced", max_iter=1000)
    regression.fit(((rows - mean) / deviation).numpy(), [1] * len(words) + [0] * len(others))
    layer.weight.copy_(torch.from_numpy(regression.coef_) / deviation)
    layer.bias.copy_(torch.from_numpy(regression.intercept_) - layer.weight.double() @ mean)
