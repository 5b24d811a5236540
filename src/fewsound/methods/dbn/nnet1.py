"""Export of a DNN to the text format of Kaldi's nnet1."""

from collections.abc import Iterator
from pathlib import Path

from torch import Tensor

from fewsound.errors import FewsoundError
from fewsound.features.options import FbankOptions
from fewsound.files import replacing, write_text
from fewsound.methods.dbn.network import Dnn
from fewsound.model.base import Model
from fewsound.model.network_model import NetworkModel


def export_nnet1(model: Model, path: Path) -> list[Path]:
    """Write the network, with splicing and normalisation inside, its classes and its fbank options."""
    if not (
        isinstance(model, NetworkModel) and isinstance(model.network, Dnn) and isinstance(model.front_end, FbankOptions)
    ):
        raise FewsoundError(f"nnet1 can hold a dnn, and this model is of kind {model.description()['network']}")
    with replacing(path) as temporary, temporary.open("w", encoding="ascii") as file:
        file.writelines(["<Nnet>\n", *_components(model.network), "</Nnet>\n"])
    classes, conf = Path(f"{path}.classes"), Path(f"{path}.fbank.conf")
    write_text(classes, "".join(f"{index} {label}\n" for index, label in enumerate(model.classes)))
    write_text(conf, model.front_end.as_conf() + "--allow-downsample=true\n--allow-upsample=true\n")
    return [path, classes, conf]


def _components(dnn: Dnn) -> Iterator[str]:
    shape = dnn.shape
    offsets = range(-shape.context, shape.context + 1)
    yield _component("Splice", shape.inputs, shape.bands, " ".join(map(str, offsets)))
    yield _component("AddShift", shape.inputs, shape.inputs, _numbers(-dnn.mean.repeat(len(offsets))))
    yield _component("Rescale", shape.inputs, shape.inputs, _numbers(dnn.scale.repeat(len(offsets))))
    for number, (weight, bias) in enumerate(dnn.layers):
        outputs, inputs = weight.shape
        yield _component("AffineTransform", outputs, inputs, "\n".join(map(_numbers, weight)), _numbers(bias))
        yield _component("Sigmoid" if number < shape.layers else "Softmax", outputs, outputs)


def _component(tag: str, outputs: int, inputs: int, *arrays: str) -> str:
    return f"<{tag}> {outputs} {inputs}\n" + "".join(f"[ {array} ]\n" for array in arrays) + "<!EndOfComponent>\n"


def _numbers(vector: Tensor) -> str:
    return " ".join(f"{value:.9g}" for value in vector.tolist())
