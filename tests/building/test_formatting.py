"""NNCF formats a skeleton, and each weight must be found again in the result."""

import numpy as np
import openvino
from openvino import opset13

from vlmconvert.convert.compress.formatting import formatted
from vlmconvert.convert.plan.compression import Compression, SubmodelPlan
from vlmconvert.convert.skeleton.hollow import save_hollow
from vlmconvert.convert.skeleton.model import Binding
from vlmconvert.convert.skeleton.reader import WeightReader
from vlmconvert.families import Role, family_of
from vlmconvert.kinds import I64, WeightFormat

INT4 = Compression(WeightFormat.INT4, group_size=32, all_layers=True)
PLAN = SubmodelPlan(family_of("llava").submodel(Role.LANGUAGE), INT4, (), frozenset(), ())


def next_running_number():
    return int(opset13.constant(0).get_name().removeprefix("Constant_")) + 1


def formatted_with_a_norm_called(name, folder):
    folder.mkdir()
    parameter = opset13.parameter([1, 64], np.float32)
    norm = opset13.constant(np.ones((1, 64), np.float32), name=name)
    matrix = opset13.constant(np.ones((64, 64), np.float32), name="matrix")
    model = openvino.Model([opset13.matmul(parameter * norm, matrix, False, True)], [parameter])
    traced = save_hollow(model, [(norm, Binding("norm")), (matrix, Binding("matrix"))], folder / "traced.xml")
    return formatted(traced, PLAN, WeightReader(folder, {}), folder / "formatted.xml")


def test_a_weight_keeps_its_place_when_nncf_gives_its_name_to_a_new_constant(tmp_path):
    """A folded weight has a running number for its name, and the process that formats it counts anew."""
    formatted_with_a_norm_called("norm", tmp_path / "first")  # loads NNCF, which makes constants of its own
    start = next_running_number()
    (new,) = (slot for slot in formatted_with_a_norm_called("norm", tmp_path / "second").slots() if slot.type == I64)
    distance = int(new.name.removeprefix("Constant_")) - start
    taken = f"Constant_{next_running_number() + distance}"

    skeleton = formatted_with_a_norm_called(taken, tmp_path / "third")

    slots = skeleton.slots()
    bound = [(slot.shape, skeleton.bindings[slot.id].tensor) for slot in slots if slot.id in skeleton.bindings]
    assert bound == [((1, 64), "norm"), ((64, 2, 32), "matrix"), ((64, 2, 1), "matrix")]
    assert [slot.name for slot in slots if slot.type == I64] == [taken]
