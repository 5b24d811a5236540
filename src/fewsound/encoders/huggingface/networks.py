"""The supported architectures: for each, the audio encoder alone, and what is read from it.

Speech models give frames, which the encoder pools. AST and CLAP were trained to embed a whole clip, and give that.
"""

import inspect
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from fewsound.audio import Samples
from fewsound.backend.fast_paths import linear
from fewsound.encoders.base import Prior

Settings = Mapping[str, Any]
_LOADING = threading.Lock()  # transformers changes settings of the whole process while it builds a model


class Network(nn.Module):
    """Maps a window of sound to a tensor [steps, size] for each of `sizes`.

    Attributes:
        tensors: Matches the checkpoint's tensors that are needed. Its first group is their name in `model`.
        margins: The seconds of silence that are added before and after a window.
        prior: Its weight beside other encoders.
        longest: The most samples in a window, with its margins.
        step: The samples from one frame to the next; None if there is one vector for the window.
    """

    tensors: ClassVar[str]
    margins: ClassVar[tuple[float, float]] = (0, 0)
    prior = Prior(1, 1)
    longest: int
    step: int | None = None
    sizes: dict[str, int]
    model: Any

    def __init__(self, extractor: Any, preprocessor: Settings) -> None:
        super().__init__()
        accepted = inspect.signature(extractor.__init__).parameters.keys() - {"self", "kwargs", "dither"}
        self.extractor = extractor(**{name: value for name, value in preprocessor.items() if name in accepted})
        self.rate = int(self.extractor.sampling_rate)

    def _input(self, window: Samples, name: str, **options: Any) -> Tensor:
        features = self.extractor(window, sampling_rate=self.rate, return_tensors="np", **options)[name]
        return torch.from_numpy(features).to(self.model.device, torch.float32)


class Whisper(Network):
    """Runs on the window's own length instead of 30 s. The silence after it matters: Whisper always had some."""

    tensors = r"(?:model\.)?encoder\.(.*)"
    margins = (0.1, 1.0)
    prior = Prior(sounds=0.45, words=8)

    def __init__(self, config: Settings, preprocessor: Settings, tensors: dict[str, Tensor]) -> None:
        from transformers import WhisperConfig, WhisperFeatureExtractor
        from transformers.models.whisper.modeling_whisper import WhisperEncoder

        super().__init__(WhisperFeatureExtractor, preprocessor)
        self.model = _built(WhisperEncoder, _configured(WhisperConfig, config), tensors)
        self.step = 2 * self.extractor.hop_length
        self.longest = self.step * self.model.config.max_source_positions
        self.layers = _layers(len(self.model.layers), (3 / 6, 4 / 6, 5 / 6, 1))
        self.sizes = {f"layer{number}": self.model.config.d_model for number in self.layers}

    def forward(self, window: Samples) -> list[Tensor]:
        model, gelu = self.model, nn.functional.gelu
        features = self._input(window, "input_features", padding="do_not_pad", truncation=False)
        hidden = gelu(model.conv2(gelu(model.conv1(features)))).mT
        states = [(hidden + model.embed_positions.weight[: hidden.shape[1]]).contiguous()]
        for layer in model.layers:
            states.append(layer(states[-1], None))
        return [states[number][0] for number in self.layers]


class Wav2Vec2(Network):
    """The top layers are left out: they specialise in the training task, such as letters."""

    tensors = r"(?:wav2vec2\.)?((?:feature_extractor|feature_projection|encoder)\..*)"
    margins = (0.1, 0.1)
    prior = Prior(sounds=0.15, words=5)
    WINDOW_SECONDS = 15  # about the length that it was pre-trained on

    def __init__(self, config: Settings, preprocessor: Settings, tensors: dict[str, Tensor]) -> None:
        from transformers import Wav2Vec2Config, Wav2Vec2FeatureExtractor, Wav2Vec2Model

        super().__init__(Wav2Vec2FeatureExtractor, preprocessor)
        unused = {"mask_time_prob": 0.0, "mask_feature_prob": 0.0, "add_adapter": False}
        settings = _configured(Wav2Vec2Config, {**config, **unused})
        self.layers = _layers(settings.num_hidden_layers, (2 / 12, 4 / 12, 6 / 12, 8 / 12))
        settings.num_hidden_layers = self.layers[-1]
        self.model = _built(Wav2Vec2Model, settings, tensors)
        nn.utils.parametrize.remove_parametrizations(self.model.encoder.pos_conv_embed.conv, "weight")
        self.step, self.longest = int(np.prod(settings.conv_stride)), self.WINDOW_SECONDS * self.rate
        self.sizes = {f"layer{number}": settings.hidden_size for number in self.layers}

    def forward(self, window: Samples) -> list[Tensor]:
        states = self.model(self._input(window, "input_values"), output_hidden_states=True).hidden_states
        return [states[number][0] for number in self.layers]


class SpectrogramTransformer(Network):
    """AST's pooled output, which its AudioSet classifier reads."""

    tensors = r"(?:audio_spectrogram_transformer\.)?(?!classifier\.)(.*)"
    prior = Prior(sounds=1, words=0.5)  # not measured
    FRAME, SHIFT = 400, 160  # samples

    def __init__(self, config: Settings, preprocessor: Settings, tensors: dict[str, Tensor]) -> None:
        from transformers import ASTConfig, ASTFeatureExtractor, ASTModel

        super().__init__(ASTFeatureExtractor, preprocessor)
        self.model = _built(ASTModel, _configured(ASTConfig, config), tensors)
        self.longest = self.SHIFT * self.extractor.max_length
        self.sizes = {"pooled": self.model.config.hidden_size}

    def forward(self, window: Samples) -> list[Tensor]:
        window = np.pad(window, (0, max(0, self.FRAME - len(window))))
        return [self.model(self._input(window, "input_values")).pooler_output]


class Clap(Network):
    """The audio embedding in the space that CLAP shares with text."""

    tensors = r"((?:audio_model|audio_projection)\..*)"
    prior = Prior(sounds=1, words=0.5)  # not measured

    def __init__(self, config: Settings, preprocessor: Settings, tensors: dict[str, Tensor]) -> None:
        from transformers import ClapAudioConfig, ClapAudioModelWithProjection, ClapFeatureExtractor

        super().__init__(ClapFeatureExtractor, preprocessor)
        projection = {name: config[name] for name in ("projection_dim", "projection_hidden_act") if name in config}
        settings = _configured(ClapAudioConfig, {**config.get("audio_config", config), **projection})
        self.model = _built(ClapAudioModelWithProjection, settings, tensors, attention="eager")
        self.longest, self.sizes = self.extractor.nb_max_samples, {"projected": settings.projection_dim}

    def forward(self, window: Samples) -> list[Tensor]:
        features = self._input(window, "input_features")
        is_longer = torch.zeros(1, 1, dtype=torch.bool)
        return [nn.functional.normalize(self.model(features, is_longer=is_longer).audio_embeds)]


NETWORKS: dict[str, type[Whisper | Wav2Vec2 | SpectrogramTransformer | Clap]] = {  # by model_type in config.json
    "whisper": Whisper,
    "wav2vec2": Wav2Vec2,
    "audio-spectrogram-transformer": SpectrogramTransformer,
    "clap": Clap,
    "clap_audio_model": Clap,
}


class _FastLinear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)


def _layers(count: int, depths: tuple[float, ...]) -> list[int]:
    """The layers, numbered from one, that lie at these shares of the network's depth."""
    return sorted({max(1, round(count * depth)) for depth in depths})


def _configured(kind: Any, config: Settings) -> Any:
    """Takes only the architecture's own settings. The general ones can name code, kernels or other files to load."""
    from transformers import PreTrainedConfig

    own = kind().to_dict().keys() - PreTrainedConfig().to_dict().keys()
    return kind(**{name: value for name, value in config.items() if name in own and not name.startswith("_")})


def _built(kind: Any, config: Any, tensors: dict[str, Tensor], attention: str = "sdpa") -> Any:
    """transformers is given the tensors, and no path, so it opens no file itself."""
    options = {"dtype": torch.float32, "attn_implementation": attention, "ignore_mismatched_sizes": True}
    model, report = kind.from_pretrained(None, config=config, state_dict=tensors, output_loading_info=True, **options)
    if lacking := sorted([*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])]):
        raise ValueError(f"its weights do not fit its config.json: {lacking[0]} is missing or has another shape")
    for module in model.modules():
        if type(module) is nn.Linear:
            module.__class__ = _FastLinear
    return model.eval().requires_grad_(False)


@contextmanager
def loading() -> Iterator[None]:
    """For building a network: without transformers' messages and progress bars, and with no effect on torch's seed."""
    from transformers.utils import logging

    with _LOADING, torch.random.fork_rng(devices=[]):
        verbosity = logging.get_verbosity()
        hook = logging.set_tqdm_hook(lambda bar, arguments, options: bar(*arguments, **options | {"disable": True}))
        logging.set_verbosity_error()
        try:
            yield
        finally:
            logging.set_verbosity(verbosity)
            logging.set_tqdm_hook(hook)
