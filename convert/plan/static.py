"""Which submodels become static, and the lengths that they need."""

from dataclasses import replace

from vlmconvert.core.wording import listed
from vlmconvert.families import Family
from vlmconvert.kinds import Device
from vlmconvert.modeldir.npu import NPU_PROMPT_LEN, NPU_RESPONSE_LEN
from vlmconvert.modeldir.target import Target

from .compression import SubmodelPlan
from .verdicts import Verdicts


def plan_static(
    family: Family, target: Target, submodels: tuple[SubmodelPlan, ...], verdicts: Verdicts
) -> tuple[Target, tuple[SubmodelPlan, ...]]:
    wanted = [part.submodel.name for part in submodels if part.static]
    if not wanted:
        return target, submodels
    if family.encoder is None:
        itself = (
            " On the NPU, GenAI makes the language model static as it loads it." if target.device == Device.NPU else ""
        )
        verdicts.note(f"vlmconvert has no static graphs for {family.title}, so {listed(wanted)} stay dynamic.{itself}")
        return target, tuple(replace(part, static=False) for part in submodels)
    if target.max_prompt_len is None:
        verdicts.note(f"Static graphs need a prompt limit, so prompt.max_prompt_len is {NPU_PROMPT_LEN:,}.")
    limit = target.max_prompt_len or NPU_PROMPT_LEN
    response = target.min_response_len or NPU_RESPONSE_LEN
    return replace(target, max_prompt_len=limit, min_response_len=response), submodels
