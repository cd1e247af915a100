"""List the devices that OpenVINO finds."""

from dataclasses import dataclass
from typing import Never

from vlmconvert.core.worker_messages import Emit


@dataclass(frozen=True)
class DeviceLimits:
    """In bytes. Each is None where the device does not report it."""

    memory: int | None
    max_allocation: int | None


def list_devices(_: None, emit: Emit[Never]) -> dict[str, DeviceLimits]:
    """Return the limits of the first device of each kind, by the kind's name in lower case."""
    import openvino

    core = openvino.Core()

    def reported(device: str, name: str) -> int | None:
        return (
            int(core.get_property(device, name)) if name in core.get_property(device, "SUPPORTED_PROPERTIES") else None
        )

    found = {}
    for device in reversed(core.available_devices):
        kind = device.partition(".")[0]
        memory = reported(device, f"{kind}_DEVICE_TOTAL_MEM_SIZE")
        max_allocation = reported(device, f"{kind}_DEVICE_MAX_ALLOC_MEM_SIZE")
        found[kind.lower()] = DeviceLimits(memory, max_allocation)
    return found
