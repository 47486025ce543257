"""Writes composite kernels in MindSpore's `.info` format."""

import json

import numpy as np


def described(name, dtype, shape, **fields):
    return {"tensor_name": name, "data_type": np.dtype(dtype).name, "shape": list(shape)} | fields


def literal(value, dtype="float32"):
    return described("constant", dtype, np.shape(value) or [1], value=value)


class Info:
    def __init__(self, name="Fused_Test_1"):
        self.data = {"op": name, "process": "cpu", "version": 2, "input_desc": [], "op_desc": [], "output_desc": []}

    def input(self, like, **fields):
        tensor = described(f"input_{len(self.data['input_desc'])}", like.dtype, like.shape, **fields)
        self.data["input_desc"].append([tensor])
        return tensor

    def op(self, name, operands, like=None, layout="DefaultFormat", **attributes):
        """The result has the type and shape of an array, or else of the first operand."""
        dtype, shape = (operands[0]["data_type"], operands[0]["shape"]) if like is None else (like.dtype, like.shape)
        result = described(f"output_0_{len(self.data['op_desc'])}", dtype, shape, format=layout)
        listed = [{"name": key, "value": value} for key, value in attributes.items()] or None
        inputs = [[operand] for operand in operands]
        self.data["op_desc"].append({"name": name, "attr": listed, "input_desc": inputs, "output_desc": [result]})
        return result

    def text(self, *outputs):
        return json.dumps(self.data | {"output_desc": list(outputs)})

    def save(self, folder, *outputs):
        path = folder / "kernel.info"
        path.write_text(self.text(*outputs))
        return path


def centre_and_update(x):
    """Gives x less its columns' sums, and a dummy; adds those sums to a second input."""
    info, sums = Info("Fused_ReduceSum_Sub_Assign_7"), x.sum(0)
    data, running = info.input(x), info.input(sums)
    total = info.op("ReduceSum", [data, literal(0, "int64")], sums, keep_dims=False)
    centred = info.op("Sub", [data, total])
    dummy = info.op("Assign", [running, info.op("Add", [running, total])], sums[:1])
    return info, (centred, dummy)
