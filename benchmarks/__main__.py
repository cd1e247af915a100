"""python -m benchmarks [PART...]: print the tables of docs/performance.md, docs/devices.md and docs/quality.md.

The parts are 2b, smolvlm, 7b, memory, publish and quality. They need Linux, 24 GB of memory and 45 GB of disk, in
VLMCONVERT_BENCH or else output/benchmarks.
"""

import sys

from benchmarks.converting import memory, seven_billion, smolvlm, two_billion
from benchmarks.publishing import publish
from benchmarks.quality import quality
from benchmarks.setting import FOLDER

PARTS = {
    "2b": two_billion,
    "smolvlm": smolvlm,
    "7b": seven_billion,
    "memory": memory,
    "publish": publish,
    "quality": quality,
}
FOLDER.mkdir(parents=True, exist_ok=True)
for part in sys.argv[1:] or PARTS:
    PARTS[part]()
