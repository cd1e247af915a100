"""Whether the language model's weights suit the NPU."""

from collections.abc import Iterator

from vlmconvert.families import Role
from vlmconvert.ir.weights import Weight, weights_of
from vlmconvert.kinds import FOUR_BITS
from vlmconvert.modeldir.directory import Blocked
from vlmconvert.modeldir.model import Model
from vlmconvert.modeldir.npu import NpuFormat

from ..check import Check, require_npu
from ..rule import Fault, rule

_BUILD_AGAIN = "Build with `target.device: npu` and leave the language model's settings to their defaults."


def _layer_weights(model: Model) -> list[Weight]:
    """Those of the decoder layers. The output layer stays int8 in every format."""
    require_npu(model)
    weights = [weight for weight in weights_of(model.graph(Role.LANGUAGE)) if weight.reader.type == "MatMul"][:-1]
    if not weights:
        raise Blocked("the language model shows no weight matrices")
    return weights


def _format(weight: Weight) -> NpuFormat:
    return NpuFormat(weight.format, not weight.has_zero_point, weight.group_size)


@rule("NPU001", "error")
def weights_fail_on_npu(model: Model, check: Check) -> Iterator[Fault]:
    """The language model's weights are in a format that the NPU's compiler refuses for a generation of the target.

    Meteor Lake has no nf4. No generation is known to take asymmetric int4 in groups, which optimum-cli writes by
    default, and Lunar Lake refuses it channel-wise too.
    With no generation stated, a format that only some refuse is left to NPU002.
    """
    for weight in _layer_weights(model):
        if refusal := _format(weight).refusal(model.target.npus):
            yield Fault(model.file_of(Role.LANGUAGE), refusal, _BUILD_AGAIN, "int4 symmetric, group 128 or -1", weight)
            return


@rule("NPU002", "warning", after=("NPU001",))
def weights_not_advised_for_npu(model: Model, check: Check) -> Iterator[Fault]:
    """The language model's weight format is not one that Intel's NPU guide advises, or not every NPU takes it.

    The guide asks for symmetric int4 or channel-wise nf4 in every layer. int8 and fp16 compile for every generation.
    """
    weights = _layer_weights(model)
    main = next((weight for weight in weights if weight.format in FOUR_BITS), weights[0])
    mixed = any(weight.format != main.format for weight in weights)
    if advice := _format(main).advice(model.target.npus, mixed=mixed):
        yield Fault(model.file_of(Role.LANGUAGE), advice, _BUILD_AGAIN, "int4 symmetric", main)
