"""What this machine has, and what vlmconvert can therefore prove on it."""

import platform
import shutil
from collections.abc import Iterator

import psutil

from vlmconvert.core.cache import Part, cache_root
from vlmconvert.core.errors import UsageError, VlmconvertError
from vlmconvert.core.paths import nearest_existing
from vlmconvert.core.toolchains import library_versions
from vlmconvert.core.wording import byte_size, listed
from vlmconvert.kinds import Device, Npu
from vlmconvert.runtime.compiler import wine
from vlmconvert.runtime.compiler.choosing import GET_A_COMPILER, offline_compiler, own_npu
from vlmconvert.runtime.compiler.model import CompilerKind
from vlmconvert.runtime.devices import gpus_text, has_npu_plugin, present_devices
from vlmconvert.runtime.devices_job import DeviceLimits

Rows = Iterator[tuple[str, str]]


def examine_machine() -> tuple[dict[str, str], dict[str, str]]:
    """Return what it has and what it can prove, each by topic. Nothing is installed or changed."""
    try:
        devices = present_devices()
        trouble = {}
    except UsageError:
        raise
    except VlmconvertError as error:
        devices = {}
        trouble = {"devices": f"{error.message} {error.fix}"}
    npu = own_npu() if devices else None
    return dict(_facts(devices)) | trouble, dict(_proofs(devices, npu))


def _facts(devices: dict[str, DeviceLimits]) -> Rows:
    yield "system", f"{platform.system()} {platform.machine()}, Python {platform.python_version()}"
    yield "libraries", ", ".join(f"{name} {version}" for name, version in library_versions().items())
    yield "CPU", f"{psutil.cpu_count()} threads, {byte_size(psutil.virtual_memory().total)} of memory"
    for kind in (Device.GPU, Device.NPU):
        yield kind.plugin, _device(devices[kind]) if kind in devices else "none found"
    if devices and (gpus := gpus_text()):
        yield "all GPUs", gpus
    yield "NPU compiler", _compiler()
    root = cache_root()
    toolchains = (root / Part.TOOLCHAINS).glob("*")
    names = sorted(path.name for path in toolchains if path.is_dir() and ".partial" not in path.name)
    yield "toolchains", ", ".join(names) or "none yet"
    yield "cache", f"{root}, with {byte_size(shutil.disk_usage(nearest_existing(root)).free)} free on its disk"


def _device(device: DeviceLimits) -> str:
    memory = byte_size(device.memory) if device.memory else ""
    driver = f"driver {device.driver}" if device.driver else ""
    return ", ".join(filter(None, (device.name, device.architecture, memory, driver)))


def _compiler() -> str:
    compiler = offline_compiler()
    if compiler is None:
        return f"none that works without the device. {GET_A_COMPILER}"
    if compiler.kind is CompilerKind.WINE and not wine.is_whole(cache_root() / Part.TOOLCHAINS / wine.folder_name()):
        return f"{compiler}; the first compile installs it into the cache"
    return str(compiler)


def _proofs(devices: dict[str, DeviceLimits], npu: Npu | None) -> Rows:
    yield "CPU", "that a model loads and answers"
    yield (
        "GPU",
        "that a model loads and answers" if Device.GPU in devices else "only the rules; the CPU runs in its place",
    )
    if Device.NPU in devices:
        yield "NPU", f"that a model loads and answers on {npu.label if npu else 'this NPU'}"
    elif has_npu_plugin():
        yield "NPU", "the plugin's rewrites and length limits, executed by the CPU; not the driver or the arithmetic"
    else:
        yield "NPU", "only the rules, since this OpenVINO has no NPU plugin; the CPU runs in its place"
    labels = [generation.label for generation in Npu if generation == npu or offline_compiler()]
    yield "NPU compiler", f"that a model compiles for {listed(labels)}" if labels else "nothing"
