"""Which compiler this machine has for a generation."""

from collections.abc import Iterable

from vlmconvert.core.toolchains import installed_version
from vlmconvert.kinds import Device, Npu
from vlmconvert.runtime.compiler.model import Compiler, CompilerKind
from vlmconvert.runtime.compiler.wine import find_wine
from vlmconvert.runtime.devices import has_library, present_devices

GET_A_COMPILER = (
    "On x86-64 Linux, install Wine, as with `sudo apt-get install wine wine64`, and vlmconvert sets up the rest. "
    "On Windows, OpenVINO brings the compiler."
)


def offline_compiler() -> Compiler | None:
    """One that compiles for any generation."""
    version = f"OpenVINO {installed_version('openvino')}"
    if has_library("openvino_intel_npu_compiler"):
        return Compiler(CompilerKind.LIBRARY, version)
    return Compiler(CompilerKind.WINE, version) if find_wine() else None


def own_npu() -> Npu | None:
    """None also for a generation that is not known here."""
    device = present_devices().get(Device.NPU)
    return next((npu for npu in Npu if device and device.architecture == npu.platform), None)


def compiler_for(npu: Npu) -> Compiler | None:
    if own_npu() == npu:
        driver = present_devices()[Device.NPU].driver
        return Compiler(CompilerKind.DEVICE, f"OpenVINO {installed_version('openvino')} with driver {driver}")
    return offline_compiler()


def without_compiler(npus: Iterable[Npu]) -> list[str]:
    return [npu.label for npu in npus if compiler_for(npu) is None]
