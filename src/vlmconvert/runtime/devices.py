"""The devices of this machine."""

import functools
import importlib.util
import os
from pathlib import Path

import psutil

from vlmconvert.core.errors import UsageError, VlmconvertError
from vlmconvert.core.wording import counted, listed, shortened
from vlmconvert.core.worker_failure import WorkerFailure
from vlmconvert.core.workers import run_worker
from vlmconvert.kinds import Device
from vlmconvert.runtime.devices_job import DeviceLimits, list_devices

_VARIABLE = "VLMCONVERT_DEVICES"


def present_devices() -> dict[str, DeviceLimits]:
    """The accelerators that OpenVINO finds, without those that VLMCONVERT_DEVICES leaves out."""
    allowed = set(os.environ.get(_VARIABLE, "").lower().replace(",", " ").split() or Device)
    if unknown := allowed - set(Device):
        message = f"{_VARIABLE} names {shortened(listed(sorted(unknown)))}."
        raise UsageError(message, f"List some of {listed(Device)}, or leave it unset.")
    if allowed == {Device.CPU}:
        return {}
    return {kind: limits for kind, limits in listed_devices().items() if kind in allowed}


@functools.cache
def listed_devices(only: str | None = None) -> dict[str, DeviceLimits]:
    try:
        return run_worker(list_devices, only, silence_limit=120)
    except WorkerFailure as failure:
        raise VlmconvertError(
            f"The worker that lists OpenVINO's devices {shortened(failure, 300)}.",
            "Run the command again. If it fails again, reinstall the GPU and NPU drivers, or use the device cpu.",
        ) from failure


def this_cpu() -> DeviceLimits:
    """No other device is asked, so a broken driver does not matter."""
    return listed_devices(Device.CPU.plugin)[Device.CPU]


def is_present(device: Device) -> bool:
    return device == Device.CPU or device in present_devices()


def limits_of(device: Device) -> DeviceLimits | None:
    """None if this machine lacks the device."""
    if device == Device.CPU:
        return DeviceLimits(psutil.virtual_memory().total, None)
    return present_devices().get(device)


def machine_text(*devices: Device) -> str:
    """The processors, for a figure that depends on them."""
    process = psutil.Process()
    threads = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count() or 1
    cpu = " ".join(this_cpu().name.split())
    accelerators = [present_devices()[device].name for device in dict.fromkeys(devices) if device != Device.CPU]
    return "; ".join([*accelerators, f"{cpu}, {counted(threads, 'thread')}"])


def has_library(pattern: str) -> bool:
    """Whether the installed OpenVINO has such a native library."""
    package = importlib.util.find_spec("openvino")
    return bool(package and package.origin and any(Path(package.origin).parent.glob(f"libs/*{pattern}*")))


def has_npu_plugin() -> bool:
    """OpenVINO for macOS and for ARM has none."""
    return has_library("openvino_intel_npu_plugin")
