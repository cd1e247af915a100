"""Decide how a directory is loaded for its target on this machine."""

import functools
from pathlib import Path
from typing import Any

from vlmconvert.core.toolchains import choose_toolchain, provide
from vlmconvert.core.workers import run_worker
from vlmconvert.validators.prompts import Prompter
from vlmconvert.validators.runtime.sessions import Load
from vlmconvert.validators.subject import Subject
from vlmconvert.validators.target import Target

NPU_ON_CPU = {"NPUW_DEVICES": "CPU", "NPUW_ONLINE_PIPELINE": "NONE"}
"""Makes the NPU plugin build its static pipeline and run it on the CPU."""


@functools.cache
def is_present(device: str) -> bool:
    if device == "cpu":
        return True
    return device.upper() in run_worker(
        "vlmconvert.validators.runtime.generation_jobs:devices", None, silence_limit=120
    )


def load_properties(target: Target) -> dict[str, Any]:
    """Lengths are nested under the device: the CPU plugin, which runs the vision submodels, refuses them flat."""
    if target.device != "npu":
        return {}
    lengths = {"MAX_PROMPT_LEN": target.max_prompt_len, "MIN_RESPONSE_LEN": target.min_response_len}
    return {"DEVICE_PROPERTIES": {"NPU": lengths}}


def plan_load(subject: Subject, backend: str = "") -> tuple[Load, str]:
    """The load, and a description of the device that will really do the work."""
    target = subject.target
    device = described = target.device.upper()
    properties = load_properties(target)
    if target.device == "npu" and not is_present("npu"):
        properties["DEVICE_PROPERTIES"]["NPU"] |= NPU_ON_CPU
        described = "the NPU plugin's pipeline, executed by the CPU"
    elif not is_present(target.device):
        device, described = "CPU", f"CPU, for want of a {device}"
    prompter = Prompter(subject.family, target.genai)
    return Load(
        subject.directory.path, prompter, device, backend, properties, subject.options.trust_remote_code
    ), described


def runtime_packages(subject: Subject) -> Path | None:
    """optimum-intel runs a family with the transformers that exports it. GenAI needs none."""
    if subject.target.genai:
        return None
    return provide(choose_toolchain(subject.family), subject.options.progress)
