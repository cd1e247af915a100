"""Whether an output is what its recipe would build now."""

import contextlib
from pathlib import Path

from vlmconvert.core.cache_keys import cache_key, package_code
from vlmconvert.core.hashes import record_file, sha256_of
from vlmconvert.core.paths import stamp_of
from vlmconvert.modeldir.files import MANIFEST
from vlmconvert.modeldir.manifest import read_manifest

from ..output.users_files import STAMP
from ..plan.model import Plan
from ..source.onnx_submodel import onnx_files


def inputs_of(plan: Plan) -> str:
    """Taken before the build, so a file that changes during it makes the output stale."""
    quality = plan.quality
    probes = [(sample.identity, sample.answers) for sample in quality.probes or ()]
    calibration = [sample.identity for sample in quality.calibration] if isinstance(quality.calibration, tuple) else []
    onnx = {part.submodel.name: list(map(stamp_of, onnx_files(part.onnx))) for part in plan.submodels if part.onnx}
    settings = plan.resolved_recipe, plan.checks, plan.engine, plan.toolchain.pins
    return cache_key("build", [], package_code(), settings, plan.source.identity, probes, calibration, onnx)


def _stamp(folder: Path, inputs: str) -> bytes:
    return f"{inputs} {sha256_of(folder / MANIFEST)}".encode()


def mark_built(folder: Path, inputs: str) -> None:
    """Beside the manifest and not in it, since it depends on this machine's files."""
    (folder / STAMP).write_bytes(_stamp(folder, inputs))


def is_up_to_date(folder: Path, inputs: str) -> bool:
    """Every file is hashed: an existing folder is not yet a finished export."""
    with contextlib.suppress(OSError, ValueError):
        if (folder / STAMP).read_bytes() == _stamp(folder, inputs):
            return all(
                record_file(folder / name) == record for name, record in read_manifest(folder / MANIFEST).files.items()
            )
    return False
