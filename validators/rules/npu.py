"""Whether the language model's weights suit the NPU."""

from collections.abc import Iterator

from vlmconvert.families import Role
from vlmconvert.ir.weights import Weight, weights_of
from vlmconvert.kinds import FOUR_BITS, Device
from vlmconvert.modeldir.directory import Blocked
from vlmconvert.modeldir.model import Model
from vlmconvert.modeldir.npu import advice_on, refusal_of

from ..check import Check, NotApplicable
from ..rule import Fault, rule

_BUILD_AGAIN = "Build with `target.device: npu` and leave the language model's settings to their defaults."


def _layer_weights(model: Model) -> list[Weight]:
    """Those of the decoder layers. The output layer stays int8 in every format."""
    if model.target.device != Device.NPU:
        raise NotApplicable("it concerns the NPU")
    weights = [weight for weight in weights_of(model.graph(Role.LANGUAGE)) if weight.reader.type == "MatMul"][:-1]
    if not weights:
        raise Blocked("the language model shows no weight matrices")
    return weights


@rule("NPU001", "error")
def weights_fail_on_npu(model: Model, check: Check) -> Iterator[Fault]:
    """The language model's weights are in a format that the NPU is known to refuse.

    Intel's guide, "Inference with OpenVINO GenAI on NPU", requires symmetric int4, and users report that asymmetric
    int4, which optimum-cli writes by default, aborts the compiler in `StopLocationVerifierPass`. A group size that is
    no multiple of 64 fails an assertion in the NPU plugin, at least when it executes on a CPU.
    """
    for weight in _layer_weights(model):
        if refusal := refusal_of(weight.format, not weight.has_zero_point, weight.group_size):
            yield Fault(model.file_of(Role.LANGUAGE), refusal, _BUILD_AGAIN, "int4 symmetric, group 128 or -1", weight)
            return


@rule("NPU002", "warning", after=("NPU001",))
def weights_not_advised_for_npu(model: Model, check: Check) -> Iterator[Fault]:
    """Intel's NPU guide advises against the language model's weight format.

    It asks for symmetric int4 or channel-wise nf4 in every layer. Other formats are not known to fail: OVMS's own NPU
    demo serves an fp16 model.
    """
    weights = _layer_weights(model)
    main = next((weight for weight in weights if weight.format in FOUR_BITS), weights[0])
    if advice := advice_on(main.format, main.group_size, mixed=any(weight.format != main.format for weight in weights)):
        yield Fault(model.file_of(Role.LANGUAGE), advice, _BUILD_AGAIN, "int4 symmetric", main)
