"""Keep a failed inference from looking like one that succeeded.

When its CPU plugin has one thread, OpenVINO 2026.4 drops the error of a synchronous call and leaves the outputs empty
or stale. Without streams it raises the error.
"""

import functools

from vlmconvert.kinds import Device
from vlmconvert.modeldir.properties import Properties

_THREADS = "INFERENCE_NUM_THREADS"


def keeping_errors(properties: Properties, device: Device) -> Properties:
    if device == Device.CPU and _loses_errors(str(properties.get(_THREADS, 0))):
        return properties | {"NUM_STREAMS": "0"}
    return properties


@functools.cache
def _loses_errors(threads: str) -> bool:
    """Add two vectors of different lengths, which has to fail."""
    import numpy as np
    import openvino
    from openvino import opset13

    vectors = [opset13.parameter([-1], np.float32) for _ in range(2)]
    model = openvino.Model([opset13.add(*vectors)], vectors)
    compiled = openvino.Core().compile_model(model, Device.CPU.plugin, {_THREADS: threads})
    try:
        compiled([np.zeros(2, np.float32), np.zeros(3, np.float32)])
    except RuntimeError:
        return False
    return True
