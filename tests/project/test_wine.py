"""The real commands in a Windows Python, with Windows wheels, under Wine. Wine is not Windows."""

import filecmp
import json
import re
import shlex
import shutil

import pytest
from huggingface_hub import constants, snapshot_download

from tests.support import damage
from tests.support.hub import WRITE_TOKEN, serve
from tests.support.store import ROOT, build_from
from tests.support.wine import windows, windows_path

pytestmark = pytest.mark.wine


@pytest.fixture
def home(tmp_path):
    folder = tmp_path / "Mes modèles" / "Größe 1"
    folder.mkdir(parents=True)
    shutil.copy(ROOT / "docs" / "house.png", folder / "maison é.png")
    return folder


@pytest.fixture
def command(store, home):
    def run(*arguments, status=0, **options):
        done = windows(store).run(*arguments, cwd=home, **options)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    return run


def test_a_broken_directory_is_checked_fixed_twice_and_run(store, home, command):
    broken = shutil.copytree(store.export("llava"), home / "téléchargé")
    damage.remove("openvino_tokenizer.xml")(broken, store)

    assert "FILE001" in command("validate", broken, status=1)
    for _ in range(2):
        assert "Converted the tokenizer" in command("fix", broken, "-o", "réparé 1")
    report = json.loads(command("validate", "réparé 1", "--run", "--timeout", 120, "--format", "json"))
    answer = command("run", "réparé 1", "--image", "maison é.png", "--prompt", "Où?", "--max-new-tokens", 4)

    assert report["runs"]
    assert answer.strip()
    assert {path.name for path in home.iterdir()} == {"téléchargé", "réparé 1", "maison é.png"}


@pytest.mark.parametrize("engine", ["stream", "optimum"])
def test_a_build_replaces_its_output_and_has_the_weights_of_linux(store, home, command, tmp_path, engine):
    source = shutil.copytree(store.checkpoint("qwen2_5_vl"), home / "réglé fin")
    command("init", source, "-o", "recette.yaml")
    build = ["build", "recette.yaml", "-o", "modèle 1", "--engine", engine]

    command(*build, "--checks", "static", "--set", "submodels.language={weights: int8}")
    command(*build, "--set", "submodels.language={weights: int4}")

    linux = build_from(source, tmp_path / "linux", {"submodels.language.weights": "int4"}, checks="static").directory
    weights = [path.name for path in linux.glob("openvino_*_model.bin")]
    assert filecmp.cmpfiles(linux, home / "modèle 1", weights, shallow=False)[0] == weights
    assert json.loads((home / "modèle 1" / "vlmconvert.json").read_bytes())["checks"]["runs"]
    assert {path.name for path in home.iterdir()} == {"réglé fin", "recette.yaml", "modèle 1", "maison é.png"}


def test_a_directory_is_published_to_the_loopback_hub(store, home, command, tmp_path):
    folder = shutil.copytree(store.export("llava"), home / "modèle")

    with serve(tmp_path / "hub", {}) as hub:
        hub.push("me/tiny", {"README.md": "Größe 模型"})
        environment = hub.env | {"HF_TOKEN": WRITE_TOKEN, "HF_HOME": windows_path(home / "hf")}
        command("publish", folder, "me/tiny", "--license", "mit", env=environment)

    published = hub.repositories["me/tiny"].files()
    assert "Größe 模型" in published["README.md"].read_text("utf-8")
    assert filecmp.cmp(published["openvino_language_model.bin"], folder / "openvino_language_model.bin", shallow=False)


def test_the_commands_that_need_no_model(command):
    assert "Windows" in command("doctor")
    assert "smolvlm-256m" in command("recipes")
    assert "Git LFS" in command("explain", "-", input="Incorrect weights in bin file!\r\n")


def test_the_readmes_demo_gives_its_answer(home, command):
    snapshot_download("HuggingFaceTB/SmolVLM-256M-Instruct", ignore_patterns="onnx/*")
    environment = {"HF_HUB_CACHE": windows_path(constants.HF_HUB_CACHE), "HF_HUB_OFFLINE": "1"}
    shutil.copytree(ROOT / "docs", home / "docs")
    demo = (ROOT / "README.md").read_text("utf-8").partition("## Install")[0]

    outputs = [command(*shlex.split(line), env=environment) for line in re.findall(r"(?m)^\$ vlmconvert (.*)$", demo)]

    assert "red" in outputs[1]
