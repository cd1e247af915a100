"""Our kernels, the writer and the fingerprints, without a model."""

import hashlib
import io
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vlmconvert.convert.compress import kernels
from vlmconvert.convert.compress.bin_file import BinFile
from vlmconvert.convert.export.fingerprints import Fingerprints, may_depend_on_weights
from vlmconvert.convert.skeleton.model import Binding
from vlmconvert.convert.source.tensors import Tensor
from vlmconvert.ir.floats import narrowed, widened
from vlmconvert.kinds import BF16, F16, F32, I4, I8, U4, U8

PROGRAM = (
    "import numpy; from vlmconvert.convert.compress.kernels import quantize; from vlmconvert.kinds import F32, I8;"
    "print(*quantize(numpy.float32([[-8, 3]]), F32, I8).values.view('i1'))"
)

KINDS = {
    "normal": lambda random, shape: random.standard_normal(shape) * 0.02,
    "positive": lambda random, shape: random.random(shape) + 0.5,
    "negative": lambda random, shape: -random.random(shape),
    "halves and ties": lambda random, shape: random.integers(-16, 17, shape) / 2,
    "tiny": lambda random, shape: random.standard_normal(shape) * 1e-7,
    "zero rows": lambda random, shape: random.standard_normal(shape) * random.integers(0, 2, (shape[0], 1)),
    "wide": lambda random, shape: random.standard_normal(shape) * 10.0 ** random.integers(-6, 4, shape),
}


@pytest.mark.parametrize("element_type", [I8, U8, I4, U4], ids=str)
@pytest.mark.parametrize("stored_as", [BF16, F16, F32], ids=str)
@settings(max_examples=25)
@given(
    # NNCF has one implementation for small tensors, and another from 10,000 values.
    shape=st.sampled_from([(1, 2), (3, 7), (16, 32), (5, 1176), (160, 64), (96, 128), (9, 1536)]),
    kind=st.sampled_from(list(KINDS)),
    seed=st.integers(0, 2**32 - 1),
)
def test_byte_identical_to_nncf(element_type, stored_as, shape, kind, seed):
    stored = narrowed(KINDS[kind](np.random.default_rng(seed), shape).astype(np.float32), stored_as)

    ours = kernels.quantize(stored, stored_as, element_type)
    theirs = kernels.quantize_with_nncf(widened(stored, stored_as), (1,), element_type)

    assert ours.values.tobytes() == theirs.values.tobytes()
    assert ours.scale.tobytes() == theirs.scale.tobytes()
    assert (
        ours.zero_point is None and theirs.zero_point is None
    ) or ours.zero_point.tobytes() == theirs.zero_point.tobytes()


@pytest.mark.parametrize("element_type", [I8, U8, I4, U4], ids=str)
@pytest.mark.parametrize("value", [np.nan, -np.nan, np.inf, -np.inf])
def test_a_weight_that_is_not_finite_always_shows_in_its_scale(element_type, value):
    values = np.array([[1, -2, 3, value], [1, 2, 3, 4]], np.float32)

    assert np.isfinite(kernels.quantize(narrowed(values, BF16), BF16, element_type).scale).ravel().tolist() == [
        False,
        True,
    ]


@settings(max_examples=200)
@given(st.lists(st.lists(st.sampled_from([b"a" * 64, b"b" * 64, b"c" * 300_000]), min_size=1, max_size=3), max_size=8))
def test_every_constant_reads_back_and_none_is_stored_twice(constants):
    with ThreadPoolExecutor(1) as hasher:
        output = BinFile(file := io.BytesIO(), hasher)
        offsets = [output.add(pieces, sum(map(len, pieces))) for pieces in constants]

    wholes = [b"".join(pieces) for pieces in constants]
    assert [file.getvalue()[at : at + len(whole)] for at, whole in zip(offsets, wholes, strict=True)] == wholes
    assert len(file.getvalue()) == output.size == sum(map(len, set(wholes)))
    assert output.record.sha256 == hashlib.sha256(file.getvalue()).hexdigest()


@pytest.mark.parametrize("shape", [(8, 16), (256, 512)])
def test_a_tensor_is_recognised_and_anything_else_made_of_it_is_noticed(shape):
    prints = Fingerprints([tensor := Tensor("w", shape, BF16, ""), Tensor("other", shape, BF16, "")])
    values = widened(prints.stand_in(tensor).view(np.uint16), BF16).reshape(shape)

    known = {"copy": values, "one_plus": 1 + values, "transposed": values.T}
    assert [prints.identify(made.ravel(), F32) for made in known.values()] == [Binding("w", name) for name in known]
    for made in (2 * values, values[2:6], values.sum(0), values.mean(keepdims=True), np.exp(values[3:5])):
        assert prints.identify(made.ravel(), F32) is None
        assert may_depend_on_weights(made.ravel(), F32)
    assert not may_depend_on_weights(np.linspace(0, 1, 64, dtype=np.float32), F32)


@pytest.mark.slow
def test_the_kernel_works_where_numba_has_no_folder_to_keep_it_in():
    """As for a user with no home, in an installation that belongs to another."""
    nowhere = {**os.environ, "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator", "NUMBA_CACHE_DIR": ""}

    ran = subprocess.run([sys.executable, "-c", PROGRAM], env=nowhere, capture_output=True, text=True, check=False)

    assert ran.stdout.split() == ["-128", "48"], ran.stderr


@pytest.mark.slow
def test_the_kernel_is_compiled_again_if_a_power_cut_damaged_the_kept_one(tmp_path):
    def quantized():
        environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path)}
        ran = subprocess.run([sys.executable, "-c", PROGRAM], env=environment, capture_output=True, text=True)
        return ran.stdout.split() or ran.stderr

    quantized()
    for pattern, kept_bytes in (("*.nbi", 0), ("*.nbc", 1000)):
        files = list(tmp_path.rglob(pattern))
        for file in files:
            os.truncate(file, kept_bytes)

        assert files
        assert quantized() == ["-128", "48"]
