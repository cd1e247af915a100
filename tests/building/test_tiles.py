"""`prompt.tiles`."""

import json

import pytest

import vlmconvert
from tests.generic.stored import in_format
from tests.support.runtime import observe
from tests.support.store import build_from
from vlmconvert.core.images import shape_image
from vlmconvert.families import family_of


@pytest.mark.slow
@pytest.mark.parametrize("target", [{"runtime": "ovms"}, {"device": "npu"}])
def test_smolvlm2_builds_for_each_target_and_agrees_with_its_source(store, tmp_path, target):
    shape_image("red", "circle", (100, 160)).save(tmp_path / "a.png")
    settings = in_format("fp16") | {
        "prompt.tiles": 1,
        **{f"target.{key}": value for key, value in target.items()},
        "quality.probes": tmp_path / "a.csv",
    }
    (tmp_path / "a.csv").write_text("image,prompt\na.png,What is it?")

    built = build_from(store.checkpoint("smolvlm"), tmp_path / "out", settings)
    again = vlmconvert.validate(built.directory, against=store.checkpoint("smolvlm"), probes=tmp_path / "a.csv")

    assert again.quality.kl == pytest.approx(built.report.quality.kl)
    assert again.quality.kl < 0.01
    assert again.quality.image_similarity > 0.99


@pytest.mark.parametrize(
    ("family", "tiles", "says"),
    [
        ("idefics3", 1, "is seen as 112x112 in 17 tokens, where the source sees 224x224 in 92"),
        ("phi3_v", 1, "is seen as 336x252 in 313 tokens"),
        ("llava", 3, "has no effect"),
    ],
)
def test_the_plan_says_what_it_costs(store, tmp_path, family, tiles, says):
    assert says in build_from(store.checkpoint(family), tmp_path / "out", {"prompt.tiles": tiles}, dry_run=True).plan


def test_a_family_without_tiles_refuses_the_setting(store, tmp_path):
    with pytest.raises(vlmconvert.RecipeError, match="no setting for the number"):
        build_from(store.checkpoint("qwen2_5_vl"), tmp_path / "out", {"prompt.tiles": 1}, dry_run=True)


@pytest.mark.slow
def test_the_limit_reaches_the_config_too(store, tmp_path):
    """GenAI reads LLaVA-NeXT's grids from the preprocessor's settings, and optimum-intel from config.json."""
    source = store.checkpoint("llava_next")
    built = build_from(source, tmp_path / "out", {"prompt.tiles": 1}, checks="static").directory

    def grids(file):
        return json.loads(file.read_text())["image_grid_pinpoints"]

    assert grids(built / "config.json") == grids(built / "preprocessor_config.json") != grids(source / "config.json")


@pytest.mark.slow
@pytest.mark.parametrize("family", ["phi3_v", "minicpmv", "llava_next", "idefics3"])
def test_the_runtime_gives_a_large_image_fewer_tokens(store, tmp_path, family):
    runtime = family_of(family).runtimes[0].value
    settings = {"prompt.tiles": 1, "target.runtime": runtime}

    folder = build_from(store.checkpoint(family), tmp_path / "out", settings).directory

    capped, whole = (
        observe(each, family, runtime=runtime, size=(900, 900), tokens=1) for each in (folder, store.build(family))
    )
    assert capped["prompt_tokens"] < whole["prompt_tokens"]
