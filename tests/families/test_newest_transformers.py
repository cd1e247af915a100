"""The reference can be wrong too, so the release that a family is pinned to is held against the newest one."""

import pytest

from tests.support.store import OTHER_FAMILIES, WITH_CHECKPOINT, toolchain_of
from vlmconvert.core.toolchains import choose_toolchain
from vlmconvert.families import GENERIC_TRANSFORMERS, family_of

pytestmark = pytest.mark.slow
NEWEST = choose_toolchain(family_of("any"), GENERIC_TRANSFORMERS.pin, ["timm==1.0.32"])
OWN_NAMES = "model.save_pretrained(to, save_original_format=False); processor.save_pretrained(to)"
FAMILIES = [name for name in (*WITH_CHECKPOINT, *OTHER_FAMILIES) if not family_of(name).remote_code]


@pytest.mark.parametrize("family", FAMILIES)
def test_the_model_and_its_processor_answer_alike_in_both(store, family):
    checkpoint = store.checkpoint(family)
    if family == "gemma3n":  # its pinned release saves the encoder under names that no other release reads
        checkpoint = store.resaved(family, "own-names", OWN_NAMES)

    pinned, newest = (store.conversations(checkpoint, each) for each in (toolchain_of(family), NEWEST))

    assert pinned == newest
