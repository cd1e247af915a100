"""python -m benchmarks [PART...]: print the tables of docs/performance.md.

The parts are the keys of PARTS. They need Linux, 24 GB of memory and 70 GB of disk, in VLMCONVERT_BENCH or else
output/benchmarks. The part docling needs llama.cpp, and npu-formats and npu-cost need Wine.
"""

import compileall
import sys

from benchmarks.answering import docling, qwen, qwen_whole, scaling
from benchmarks.converting import generic, large, seven_billion, smolvlm, two_billion
from benchmarks.layerwise import layerwise_2b, layerwise_7b, layerwise_256m, layerwise_500m
from benchmarks.memory import memory, memory_by_family
from benchmarks.model_types import types
from benchmarks.npu import npu_cost, npu_formats
from benchmarks.paths import paths
from benchmarks.publishing import publish
from benchmarks.quality import activations, quality
from benchmarks.reading import batches, documents, heap
from benchmarks.setting import FOLDER
from benchmarks.task import task
from tests.support.store import ROOT

PARTS = {
    "docling": docling,
    "qwen": qwen,
    "qwen-whole": qwen_whole,
    "scaling": scaling,
    "documents": documents,
    "batches": batches,
    "heap": heap,
    "2b": two_billion,
    "smolvlm": smolvlm,
    "7b": seven_billion,
    "large": large,
    "generic": generic,
    "memory": memory,
    "memory-by-family": memory_by_family,
    "publish": publish,
    "quality": quality,
    "activations": activations,
    "layerwise-256m": layerwise_256m,
    "layerwise-500m": layerwise_500m,
    "layerwise-2b": layerwise_2b,
    "layerwise-7b": layerwise_7b,
    "task": task,
    "paths": paths,
    "types": types,
    "npu-formats": npu_formats,
    "npu-cost": npu_cost,
}
FOLDER.mkdir(parents=True, exist_ok=True)
# pip has compiled the other tools, but not an editable install, and PYTHONDONTWRITEBYTECODE would keep it so.
for folder in ("src", "convert", "validators"):
    compileall.compile_dir(ROOT / folder, quiet=1)
for part in sys.argv[1:] or PARTS:
    PARTS[part]()
