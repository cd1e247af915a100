"""Which compiler this machine has for a generation."""

import enum
import importlib.util
from dataclasses import dataclass
from pathlib import Path

from vlmconvert.core.toolchains import installed_version
from vlmconvert.kinds import Device, Npu
from vlmconvert.runtime.compiler.wine import find_wine
from vlmconvert.runtime.devices import present_devices

GET_A_COMPILER = (
    "On x86-64 Linux, install Wine, as with `sudo apt-get install wine wine64`, and vlmconvert sets up the rest. "
    "On Windows, OpenVINO brings the compiler."
)


class Origin(enum.Enum):
    DEVICE = "on this machine's NPU"
    LIBRARY = "without the device"
    WINE = "under Wine"


@dataclass(frozen=True)
class Compiler:
    origin: Origin
    version: str

    def __str__(self) -> str:
        return f"{self.version} {self.origin.value}"


def has_library(pattern: str) -> bool:
    """Whether the installed OpenVINO has such a native library."""
    package = importlib.util.find_spec("openvino")
    return bool(package and package.origin and any(Path(package.origin).parent.glob(f"libs/*{pattern}*")))


def offline_compiler() -> Compiler | None:
    """One that compiles for any generation."""
    version = f"OpenVINO {installed_version('openvino')}"
    if has_library("openvino_intel_npu_compiler"):
        return Compiler(Origin.LIBRARY, version)
    return Compiler(Origin.WINE, version) if find_wine() else None


def own_npu() -> Npu | None:
    """None also for a generation that is not known here."""
    device = present_devices().get(Device.NPU)
    return next((npu for npu in Npu if device and device.architecture == npu.platform), None)


def compiler_for(npu: Npu) -> Compiler | None:
    if own_npu() == npu:
        driver = present_devices()[Device.NPU].driver
        return Compiler(Origin.DEVICE, f"OpenVINO {installed_version('openvino')} with driver {driver}")
    return offline_compiler()
