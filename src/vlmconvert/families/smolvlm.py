"""SmolVLM2, which treats still images as Idefics3 does."""

from dataclasses import replace

from vlmconvert.families import idefics3

FAMILY = idefics3.with_older_form(
    replace(idefics3.FAMILY, model_type="smolvlm", title="SmolVLM2", processor_needs=("num2words",))
)
