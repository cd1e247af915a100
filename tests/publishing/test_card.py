"""A card claims only what is true of the files that it stands beside."""

import re
from dataclasses import replace

import pytest

from tests.support.commands import invoke, spawn
from tests.support.files import edit_json
from tests.support.hub import WRITE_TOKEN, serve
from tests.support.store import ROOT
from vlmconvert.convert.publish import origin as origins
from vlmconvert.convert.publish.card import merged_card
from vlmconvert.convert.publish.card_body import card_body
from vlmconvert.convert.publish.floors import unchecked_floors
from vlmconvert.convert.publish.gate import Verified
from vlmconvert.convert.recipe.reading import load_recipe
from vlmconvert.core.front_matter import split_card
from vlmconvert.core.repository import open_folder
from vlmconvert.modeldir.directory import open_directory
from vlmconvert.modeldir.manifest import Manifest, read_manifest
from vlmconvert.modeldir.model import model_for
from vlmconvert.validators.engine import examine
from vlmconvert.validators.options import Options

AGAIN = "builds it again"
COMMIT = "c0ffee" * 6 + "c0de"
SHA256 = "ab12" * 16
LOCAL = {"model": None, "local": ["source.model"]}


@pytest.fixture
def as_built(store, copy_of):
    """The stored build, with the manifest of a build from the Hub and with further changes."""

    def make(source=None, **recipe):
        folder = copy_of(store.build("llava"))
        manifest = read_manifest(folder / "vlmconvert.json")
        source = manifest.source | {"model": "org/source", "local": []} | (source or {})
        recipe["source"] = recipe.pop("recipe_source", {})
        replace(manifest, source=source, recipe=manifest.recipe | recipe).write(folder)
        return folder

    return make


@pytest.fixture
def card_of(monkeypatch, tmp_path):
    """Without the gate, and with a Hub whose models have no files."""
    (tmp_path / "empty").mkdir()
    monkeypatch.setattr(origins, "open_hub", lambda *_: open_folder(tmp_path / "empty"))

    def card(folder, base_model=None, existing=""):
        directory = open_directory(folder)
        model = model_for(directory)
        origin = origins.find_origin(directory, base_model, None, [])
        body = card_body(
            Verified(model, examine(model, set(), Options()), directory.manifest), origin, "me/new", "main"
        )
        return split_card(merged_card(existing, body, origin, []))

    return card


@pytest.fixture
def hub(tmp_path):
    (tmp_path / "source").mkdir()
    for name in ("NOTICE", "license_plates.txt"):
        (tmp_path / "source" / name).write_text("text")
    with serve(tmp_path / "home", {"org/source": tmp_path / "source"}) as hub:
        hub.env["HF_TOKEN"] = WRITE_TOKEN
        yield hub


def publish(hub, folder, *options):
    done = spawn("publish", folder, "me/new", *options, env=hub.env)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize(
    ("source", "recipe_source", "named", "relation", "opening"),
    [
        ({}, {}, None, "quantized", "[org/source]"),
        ({}, {}, "org/source", "quantized", "[org/source]"),
        ({}, {}, "org/other", None, "[org/source]"),
        ({}, {"base": "org/base"}, None, "quantized", "[org/source]"),
        ({}, {"base": "org/base"}, "org/base", "finetune", "A fine-tune of [org/base]"),
        (LOCAL, {}, "org/base", "quantized", "[org/base]"),
        (LOCAL, {"base": "org/base"}, None, "finetune", "A fine-tune of [org/base]"),
        (LOCAL, {"base": "org/base"}, "org/base", "finetune", "A fine-tune of [org/base]"),
        ({"model": None, "local": ["source.model", "source.base"]}, {}, "org/base", "finetune", "A fine-tune of"),
        ({"local": ["source.adapter"]}, {}, "org/source", "finetune", "A fine-tune of [org/source]"),
        (LOCAL, {"adapter": "org/lora"}, "org/base", "finetune", "A fine-tune of [org/base]"),
        ({"local": ["submodels.vision_embeddings.onnx"]}, {}, None, None, "A variant of [org/source]"),
    ],
)
def test_the_relation_follows_from_what_was_built(as_built, card_of, source, recipe_source, named, relation, opening):
    earlier = "---\nbase_model: org/old\nbase_model_relation: merge\n---\n"

    metadata, body = card_of(as_built(source, recipe_source=recipe_source), named, earlier)

    assert metadata.get("base_model_relation") == relation
    assert f"\n{opening}" in body


@pytest.mark.parametrize(
    ("source", "recipe_source", "says"),
    [
        (
            {"adapter": {"model": "org/lora", "commit": COMMIT, "sha256": SHA256}},
            {},
            f"lora) at commit `{COMMIT[:12]}`",
        ),
        ({"adapter": {"model": None, "commit": None, "sha256": SHA256}}, {}, f"starts with `{SHA256[:12]}`"),
        ({}, {"adapter": "org/lora", "adapter_revision": COMMIT}, f"org/lora) at commit `{COMMIT[:12]}`"),
        ({"local": ["source.adapter"]}, {}, "A local adapter is merged into the weights.\n"),
    ],
)
def test_a_merged_adapter_is_named(as_built, card_of, source, recipe_source, says):
    metadata, body = card_of(as_built(source, recipe_source=recipe_source))

    assert says in body
    assert metadata["base_model_relation"] == "finetune"


@pytest.mark.parametrize(
    ("source", "recipe", "says"),
    [
        ({}, {}, AGAIN),
        (LOCAL, {}, "read local files (source.model)"),
        ({}, {"submodels": {"language": {"weights": "int4", "gptq": True}}}, "another processor"),
        ({}, {"submodels": {"language": {"weights": "int4", "layerwise": True}}}, "another processor"),
    ],
)
def test_only_a_recipe_that_is_enough_is_said_to_build_the_files_again(as_built, card_of, source, recipe, says):
    _, body = card_of(as_built(source, **recipe))

    assert says in body
    assert (AGAIN in body) == (says == AGAIN)


@pytest.mark.parametrize(
    ("figures", "unchecked"),
    [
        (None, ["min_top1 0.9", "max_kl 0"]),
        ({"top1": 0.9, "kl": 0.0}, []),
        ({"top1": 0.8, "kl": 0.0}, ["min_top1 0.9"]),
    ],
)
def test_a_floor_counts_as_checked_only_with_a_figure_that_meets_it(figures, unchecked):
    recipe = {"quality": {"min_top1": 0.9, "max_kl": 0, "answer_tokens": 8}}

    assert unchecked_floors(Manifest(recipe, {}, {}, {}, {"quality": figures})) == unchecked


def test_publishing_tells_of_an_unchecked_floor_the_licence_files_and_data_that_was_sent_before(as_built, hub):
    folder = as_built(quality={"min_top1": 0.99})
    (folder / "license_key.txt").write_text("secret")
    hub.push("me/new", {"vlmconvert.json": '{"files": {"notices.jsonl": {}}}', "notices.jsonl": "{}"})

    done = publish(hub, folder)

    files = hub.repositories["me/new"].files()
    card = files["README.md"].read_text()
    assert "warning: The recipe's quality floor (min_top1 0.99) was not checked" in done.stderr
    assert "(min_top1 0.99) was **not checked**" in card
    assert "-o rebuilt --checks run" in card
    assert AGAIN in card
    assert "Licence files: NOTICE\n" in done.stdout
    assert not files.keys() & {"license_key.txt", "license_plates.txt"}
    assert "An earlier publish sent notices.jsonl" in done.stderr


@pytest.mark.parametrize(
    ("link", "published"),
    [("./LICENSE", "./LICENSE"), ("legal/terms.md", "https://huggingface.co/org/source/blob/{}/legal/terms.md")],
)
def test_a_sources_custom_licence_keeps_its_name_and_a_link_that_works(as_built, hub, link, published):
    card = f"---\nlicense_name: qwen-research\nlicense_link: {link}\n---\n"
    commit = hub.push("org/source", {"README.md": card, "LICENSE": "terms", "legal/terms.md": "terms"})

    done = publish(hub, as_built())

    files = hub.repositories["me/new"].files()
    licence = {"license": "other", "license_name": "qwen-research", "license_link": published.format(commit)}
    assert split_card(files["README.md"].read_text())[0].items() >= licence.items()
    assert files["LICENSE"].read_text() == "terms"
    assert "licen" not in done.stderr


def test_a_recipe_names_a_custom_licence(as_built, card_of, recipe):
    path = recipe("org/source", "publish: {license_name: acme, license_link: LICENSE}")

    metadata, _ = card_of(as_built(publish=load_recipe(path).data["publish"]), existing="---\nlicense: mit\n---\n")

    assert metadata.items() >= {"license": "other", "license_name": "acme", "license_link": "LICENSE"}.items()


@pytest.mark.parametrize("released", [False, True])
def test_the_card_says_what_ran_and_leaves_out_the_advice_to_its_publisher(as_built, card_of, released):
    folder = as_built()
    if released:
        checks = read_manifest(ROOT / "tests/released/vlmconvert.json").checks
        replace(read_manifest(folder / "vlmconvert.json"), checks=checks).write(folder)

    _, body = card_of(folder)

    assert ("it takes two generations.\n" if released else "it needs two answers from the model.\n") in body
    assert ("Not run on a real" in body) == released  # that build was for the NPU, and the CPU stood in


def test_a_fixed_copy_is_not_said_to_be_what_the_recipe_builds(as_built, card_of, tmp_path):
    folder = as_built()
    edit_json(folder / "generation_config.json", max_new_tokens=77)
    assert invoke("fix", folder, "-o", tmp_path / "first", "--device", "gpu").exit_code == 0
    assert invoke("fix", tmp_path / "first", "-o", tmp_path / "second").exit_code == 0

    _, body = card_of(tmp_path / "second")

    assert "generation_config.json, runtime_properties.json and vlmconvert.json changed" in body
    assert "built for OpenVINO GenAI on the CPU. Afterwards it got the load settings for" in body
    assert AGAIN not in body


@pytest.mark.slow
@pytest.mark.parametrize("way", ["option", "edit"])
def test_another_target_than_the_builds_is_run_anew_and_named_as_such(as_built, hub, tmp_path, way):
    folder = tmp_path / "served"
    assert invoke("fix", as_built(), "-o", folder, "--runtime", "ovms").exit_code == 0
    if way == "edit":
        edit_json(folder / "vlmconvert.json", recipe__target__device="gpu")

    publish(hub, folder, *(["--device", "gpu"] if way == "option" else []))

    files = hub.repositories["me/new"].files()
    card = files["README.md"].read_text()
    assert re.search(r'device: "GPU"', files["graph.pbtxt"].read_text())
    assert "built for OpenVINO GenAI on the CPU" in card
    assert AGAIN not in card
