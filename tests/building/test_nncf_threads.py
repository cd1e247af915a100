"""One thread formats a graph with NNCF while others quantize weights with it."""

import subprocess
import sys

IMPORTING = """
import sys, time
from concurrent.futures import ThreadPoolExecutor
import numpy as np
from vlmconvert.core import upstream, upstream_nncf

upstream.without_packages("onnx", "torch")
with ThreadPoolExecutor(1) as pool:
    writer = pool.submit(upstream_nncf.compress_tensor, np.ones((2, 4), np.float32), (1,), "int8_sym")
    while "nncf" not in sys.modules and not writer.done():
        time.sleep(0.001)
    with upstream_nncf.formatting((), None, None):
        pass
    print(writer.result()[0].shape)
"""


def test_a_graph_is_formatted_while_a_writer_still_imports_nncf():
    done = subprocess.run([sys.executable, "-c", IMPORTING], capture_output=True, text=True)

    assert done.stdout.strip() == "(2, 4)", done.stderr
