"""Edit safetensors files as bytes, so that any type can be written and torch is not needed."""

import json
import math
import struct

WIDTHS = {"F32": 4, "F16": 2, "BF16": 2, "I32": 4, "U8": 1, "F8_E4M3": 1}


def read_tensors(path):
    """For each name: its type, its shape and its bytes."""
    data = path.read_bytes()
    start = 8 + struct.unpack("<Q", data[:8])[0]
    header = json.loads(data[8:start])
    header.pop("__metadata__", None)
    return {
        name: (entry["dtype"], entry["shape"], data[start:][slice(*entry["data_offsets"])])
        for name, entry in header.items()
    }


def write_tensors(path, tensors, library="pt"):
    header = {"__metadata__": {"format": library}}
    end = 0
    for name, (dtype, shape, data) in tensors.items():
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [end, end + len(data)]}
        end += len(data)
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    path.write_bytes(struct.pack("<Q", len(text)) + text + b"".join(data for _, _, data in tensors.values()))


def zeros(*shape, dtype="F32"):
    return dtype, list(shape), bytes(math.prod(shape) * WIDTHS[dtype])


def edit_tensors(path, *, without=lambda name: False, put=None, library="pt"):
    kept = {name: tensor for name, tensor in read_tensors(path).items() if not without(name)}
    write_tensors(path, kept | (put or {}), library)


def shard(folder, count=2):
    """Split model.safetensors, and write its index."""
    tensors = list(read_tensors(folder / "model.safetensors").items())
    (folder / "model.safetensors").unlink()
    weight_map = {}
    for number in range(count):
        file = f"model-{number + 1:05}-of-{count:05}.safetensors"
        write_tensors(folder / file, dict(tensors[number::count]))
        weight_map |= {name: file for name, _ in tensors[number::count]}
    (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": weight_map}))
