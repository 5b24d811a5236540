"""Joining two ONNX models, so that the second runs only for inputs of its shape.

ONNX Runtime computes all outputs, whichever are asked for. Without the condition, each clip would pay for detection.
"""

import numpy as np
from onnx import ModelProto, TensorProto, compose, helper, numpy_helper

PREFIX = "window/"


def add_branch(model: ModelProto, fixed: ModelProto) -> None:
    """Give `model` the outputs of `fixed`, which are matrices. For an input of another shape they have no rows."""
    graph, branch = model.graph, compose.add_prefix_graph(fixed.graph, PREFIX)
    (given,), (taken,) = graph.input, branch.input
    weights = {_content(tensor): tensor.name for tensor in graph.initializer if len(tensor.dims) > 1}
    outer = {tensor.name: weights[_content(tensor)] for tensor in branch.initializer if _content(tensor) in weights}
    outer[taken.name] = given.name
    for node in branch.node:
        node.input[:] = [outer.get(name, name) for name in node.input]
    own = [tensor for tensor in branch.initializer if tensor.name not in outer]
    matching = helper.make_graph(branch.node, "window", [], branch.output, own)

    other = helper.make_graph([], "other_shape", [], [])
    for output in fixed.graph.output:
        kind, name = output.type.tensor_type, f"empty/{output.name}"
        shape = [0, kind.shape.dim[1].dim_value]
        other.node.append(
            helper.make_node("Constant", [], [name], value=helper.make_tensor(name, kind.elem_type, shape, []))
        )
        other.output.append(helper.make_tensor_value_info(name, kind.elem_type, shape))
        graph.output.append(helper.make_tensor_value_info(output.name, kind.elem_type, [None, shape[1]]))

    wanted = np.array([dimension.dim_value for dimension in taken.type.tensor_type.shape.dim], np.int64)
    graph.initializer.append(numpy_helper.from_array(wanted, "condition/wanted"))
    names = [output.name for output in fixed.graph.output]
    graph.node.extend(
        [
            helper.make_node("Shape", [given.name], ["condition/shape"]),
            helper.make_node("Sub", ["condition/shape", "condition/wanted"], ["condition/difference"]),
            helper.make_node("ReduceL1", ["condition/difference"], ["condition/distance"], keepdims=0),
            helper.make_node("Cast", ["condition/distance"], ["condition/differs"], to=TensorProto.BOOL),
            helper.make_node("If", ["condition/differs"], names, then_branch=other, else_branch=matching),
        ]
    )


def _content(tensor: TensorProto) -> tuple[int, tuple[int, ...], bytes]:
    """Equal for equal tensors, so that the encoder's weights are stored once."""
    return tensor.data_type, tuple(tensor.dims), numpy_helper.to_array(tensor).tobytes()
