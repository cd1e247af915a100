"""The plan's memory follows the images that the recipe states, and the probes."""

import pytest

import vlmconvert
from tests.support.files import edit_json
from vlmconvert.convert.plan.planner import make_plan
from vlmconvert.convert.recipe.reading import load_recipe
from vlmconvert.core.images import shape_image

QWEN = "qwen2_5_vl"
PHOTO = "4032x3024"
PHOTO_MASKS = 2 * 4 * (288 * 216) ** 2
"""Two masks in f32, over the patches of a photo."""


@pytest.fixture
def needs(recipe):
    return lambda model, text="", checks=None: make_plan(load_recipe(recipe(model, text)), checks).needs


@pytest.fixture
def uncapped(store, copy_of):
    folder = copy_of(store.checkpoint(QWEN))
    edit_json(folder / "preprocessor_config.json", max_pixels=12845056, size__longest_edge=12845056)
    edit_json(folder / "config.json", max_position_embeddings=128000, text_config__max_position_embeddings=128000)
    return folder


def test_it_grows_with_the_size_and_the_number_of_images(uncapped, needs, recipe):
    usual = needs(uncapped).generating
    photo = needs(uncapped, f"prompt: {{image_size: {PHOTO}}}").generating
    masked = f"passes: {{window_attention: false, image_by_image: false}}\nprompt: {{image_size: {PHOTO}"
    text = vlmconvert.build(recipe(uncapped, f"prompt: {{image_size: {PHOTO}, images: 2}}"), dry_run=True).plan

    assert usual < 1e9 < photo < 2e9
    assert PHOTO_MASKS < needs(uncapped, masked + "}").generating < 1.1 * PHOTO_MASKS
    assert f"GB to generate for 2 x {PHOTO}" in text
    assert needs(uncapped, masked + ", images: 2}").generating > 4 * PHOTO_MASKS


@pytest.mark.parametrize(("family", "runtime"), [(QWEN, "genai"), ("llava", "optimum"), ("idefics3", "optimum")])
def test_it_is_what_the_report_finds_in_the_graphs(store, needs, family, runtime):
    def planned_and_found(images):
        text = f"target: {{runtime: {runtime}}}\nprompt: {{images: {images}}}"
        found = vlmconvert.validate(store.build(family), runtime=runtime, images=images, select=["MEM"]).memory
        return needs(store.checkpoint(family), text).generating, found.total

    planned, found = planned_and_found(1)
    planned_for_three, found_for_three = planned_and_found(3)

    assert planned == pytest.approx(found, rel=0.02)
    assert planned_for_three - planned == pytest.approx(found_for_three - found, rel=0.05)


def test_the_comparison_counts_a_probe_as_it_is_capped_and_the_task_counts_it_whole(uncapped, needs, tmp_path):
    shape_image("red", "circle", (4032, 3024)).save(tmp_path / "photo.jpg")
    (tmp_path / "asked.csv").write_text("image,prompt\nphoto.jpg,What?\n")
    (tmp_path / "scored.csv").write_text("image,prompt,answer\nphoto.jpg,What?,red\n")

    capped = needs(uncapped, "quality: {probes: asked.csv}")
    whole = needs(uncapped, "quality: {probes: asked.csv, image_tokens: 20000}")
    scored = needs(uncapped, "quality: {probes: scored.csv}")

    assert 0 < capped.comparing < 2e9
    assert whole.check_memory == whole.comparing > PHOTO_MASKS
    assert scored.check_memory == scored.comparing > 1.5 * capped.comparing
    assert needs(uncapped, checks="static").check_memory == 0


def test_a_photo_is_capped_to_the_devices_memory_unless_the_recipe_asks_for_it(uncapped, recipe, tmp_path):
    def photo_of(text, **options):
        result = vlmconvert.build(recipe(uncapped, text), tmp_path / "out", checks="static", **options)
        return result, "the preprocessor scales" in result.plan

    built, is_capped = photo_of("target: {memory: 3GB}")
    fits = vlmconvert.validate(built.directory, image_size=PHOTO, select=["MEM"]).memory
    again = vlmconvert.build(built.directory, tmp_path / "again", overrides={"source.model": uncapped}, dry_run=True)

    assert (is_capped, 1e9 < fits.total < 1.6e9) == (True, True)
    assert f"scales it to {built.report.budget.photo_size}" in " ".join(again.plan.split())
    assert photo_of("target: {device: gpu}", dry_run=True)[1]  # its masks would take 31 GB
    assert not photo_of("", dry_run=True)[1]
    assert not photo_of(f"target: {{memory: 3GB}}\nprompt: {{image_size: {PHOTO}}}", dry_run=True)[1]
