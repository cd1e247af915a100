"""Publishing with the real huggingface_hub client, against a loopback Hub."""

import json
import os
import re
import subprocess
import sys
import threading

import pytest
import yaml

from tests.support.commands import COMMAND, spawn
from tests.support.files import edit_json, hashes, overwrite
from tests.support.hub import NARROW_TOKEN, READ_TOKEN, WRITE_TOKEN, serve
from tests.support.hub_publishing import REPO, held, holds, publish
from tests.support.store import build_from
from vlmconvert.core.images import shape_image

WEIGHTS = "openvino_language_model.bin"
OWNERS_TEXT = "```python\nimport this\n\nprint()\n```\n\n| a | b | c |\n|---|---|---|\n| 1 | 2 | 3 |\n\nMind the gap."
SOURCE_CARD = "---\nlicense: other\nlicense_name: tiny-research\nlicense_link: LICENSE\n---\n"


@pytest.fixture
def hub(tmp_path):
    with serve(tmp_path / "home", {}) as hub:
        hub.env["HF_TOKEN"] = WRITE_TOKEN
        yield hub


@pytest.fixture
def built(store):
    return store.build("llava")


def front_matter(hub):
    return yaml.safe_load(held(hub)["README.md"].read_text().split("---")[1])


def test_build_publish_download_validate_and_generate(store, copy_of, recipe, tmp_path):
    source = copy_of(store.checkpoint("llava"), "source")
    (source / "README.md").write_text(SOURCE_CARD)
    (source / "LICENSE").write_text("terms")
    shape_image("red", "circle", (56, 56)).save(tmp_path / "photo.jpg")
    with serve(tmp_path / "home", {"owner/tiny": source}) as hub:
        hub.env["HF_TOKEN"] = WRITE_TOKEN
        env, output = os.environ | hub.env, tmp_path / "out"
        assert spawn("build", recipe("owner/tiny", f"publish: {{repo: {REPO}}}"), "-o", output, env=env).returncode == 0

        first = publish(hub, output, repo=None)

        download = f"import huggingface_hub; print(huggingface_hub.snapshot_download({REPO!r}))"
        snapshot = subprocess.check_output([sys.executable, "-c", download], env=env, text=True).strip()
        for place in (snapshot, REPO):
            report = json.loads(spawn("validate", place, "--format", "json", env=env).stdout)
            assert (report["findings"], "FILE012" in report["passed"]) == ([], True)
        card = held(hub)["README.md"].read_text()
        (snippet,) = re.findall(r"(?s)```python\n(.*?)```", card)
        assert subprocess.check_output([sys.executable, "-c", snippet], env=env, cwd=tmp_path).strip()
        hub.requests.clear()
        again = [publish(hub, folder) for folder in (output, snapshot)]

    commit = hub.repositories[REPO].refs["main"]
    assert first.stdout.endswith(f"{hub.url}/{REPO}\nCommit {commit}\n")
    assert all("no commit was made" in done.stdout for done in again)
    assert (hub.writes, len(hub.repositories[REPO].commits)) == ([], 2)
    assert front_matter(hub) == yaml.safe_load(SOURCE_CARD.strip("-\n")) | {
        "base_model": "owner/tiny",
        "base_model_relation": "quantized",
        "pipeline_tag": "image-text-to-text",
        "library_name": "openvino",
        "tags": ["openvino", "vlmconvert"],
    }
    assert held(hub)["LICENSE"].read_text() == "terms"
    assert held(hub)["vlmconvert.json"].read_bytes() == (output / "vlmconvert.json").read_bytes()
    for fact in (
        "| language | int8 |",
        "GenAI 2026.4 or later",
        "Prompt tokens",
        "in genai on CPU",
        "**not compared**",
    ):
        assert fact in card
    assert yaml.safe_load(re.search(r"(?s)```yaml\n(.*?)```", card)[1])["source"]["model"] == "owner/tiny"


def test_one_flipped_byte_is_refused_with_nothing_written(hub, built, copy_of):
    folder = copy_of(built)
    overwrite(folder / WEIGHTS, 5000, bytes([(folder / WEIGHTS).read_bytes()[5000] ^ 1]))

    assert "FILE012" in publish(hub, folder, status=1).stderr
    assert hub.writes == []


@pytest.mark.slow
def test_another_tools_directory_is_run_cleaned_and_left_as_it_was(hub, store, copy_of, tmp_path):
    folder, secret = copy_of(store.export("llava")), tmp_path / "secret"
    secret.write_text("private")
    for name in (".env", "build.log", "model_cache/1.blob", ".git/config", "train.py", "notes.json"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(f"private {WRITE_TOKEN}")
    (folder / "LICENSE").symlink_to(secret)
    edit_json(folder / "config.json", _name_or_path=str(tmp_path / "ckpt"), tower=str(tmp_path / "clip"))
    before = hashes(folder)

    done = publish(hub, folder, "--private")

    assert hashes(folder) == before
    assert hub.repositories[REPO].private
    for path in held(hub).values():
        assert not any(
            text.encode() in path.read_bytes()
            for text in ("private", str(tmp_path), str(store.kept), str(store.this_run))
        )
    manifest = json.loads(held(hub)["vlmconvert.json"].read_text())
    assert "two images" in manifest["checks"]["runs"][0]["scenarios"]
    assert not front_matter(hub).keys() & {"base_model", "license"}
    assert "licence is unknown" in done.stderr
    assert spawn("validate", REPO, env=hub.env).returncode == 0


@pytest.mark.parametrize(
    "fault",
    ["error", "link", pytest.param("token", marks=pytest.mark.slow), pytest.param("path", marks=pytest.mark.slow)],
)
def test_a_directory_with_an_error_a_stray_link_or_a_secret_is_refused(hub, store, copy_of, fault):
    folder = copy_of(store.export("llava"))
    if fault in ("error", "link"):
        (folder / WEIGHTS).unlink()
    if fault == "link":
        (folder / WEIGHTS).symlink_to(store.export("llava") / WEIGHTS)
    (folder / "README.md").write_text(
        {"token": f"Log in with {READ_TOKEN}", "path": f"Made in {folder}"}.get(fault, "")
    )

    done = publish(hub, folder, status=1)

    assert {"error": "error FILE", "link": "is a link", "token": "Hub token", "path": "local path"}[
        fault
    ] in done.stderr
    assert READ_TOKEN not in done.stderr
    assert hub.writes == []


def test_a_new_publish_removes_our_old_files_and_keeps_the_owners(hub, built):
    publish(hub, built, "--license", "mit")
    manifest, card = json.loads(held(hub)["vlmconvert.json"].read_text()), held(hub)["README.md"].read_text()
    manifest["files"] |= {"static/old.xml": {}, "LICENSE": {}, "notes.txt": {}}
    edited = card.replace("license: mit", "license: mit\nlanguage: [de]").replace("## Use", f"{OWNERS_TEXT}\n## Use")
    texts = {"vlmconvert.json": json.dumps(manifest), "static/old.xml": "", "demo.py": "", ".gitignore": "*.json"}
    texts |= {"LICENSE": "terms", "notes.txt": "mine"}
    hub.push(REPO, texts | {"README.md": edited.replace("\n", "\r\n") + "\n## Citation\nCite me.\n"})
    hub.requests.clear()

    listing = publish(hub, built, "--dry-run", "--base-model", "owner/tiny").stdout
    assert hub.writes == []
    assert re.search(r"delete +static/old.xml", listing)
    assert re.search(rf"unchanged +{WEIGHTS} +\d", listing)
    publish(hub, built, "--base-model", "owner/tiny")

    card = held(hub)["README.md"].read_text()
    assert listing.startswith(card)
    assert ("static/old.xml" in held(hub), "demo.py" in held(hub), hub.writes) == (False, True, ["commit"])
    assert {"LICENSE", "notes.txt"} <= held(hub).keys()
    assert card.endswith(f"{OWNERS_TEXT}\n\n## Citation\nCite me.\n")
    assert card.count("## Use") == 1
    assert front_matter(hub).items() >= {"language": ["de"], "license": "mit", "base_model": "owner/tiny"}.items()


@pytest.mark.slow
@pytest.mark.parametrize(
    "faults",
    [
        {"put": ["drop", 500, 429], "batch": [429], "preupload": [500], "commit": [429, "drop"], "info": [503]},
        {"create": ["lose the reply"], "complete": [500], "commit": [500, "lose the reply"]},
    ],
)
def test_passing_faults_are_ridden_out_with_one_commit(hub, built, faults):
    hub.faults = faults

    publish(hub, built)

    assert not any(hub.faults.values())
    assert (holds(hub, built), len(hub.repositories[REPO].commits)) == (True, 2)


@pytest.mark.slow
@pytest.mark.parametrize("fault", [500, 429, "drop", "stale parent", "kill"])
def test_a_lasting_fault_leaves_the_old_commit_and_a_second_run_sends_only_the_rest(hub, built, fault):
    old, reached = [hub.push(REPO, {"README.md": "Mine."})], threading.Event()

    def hang(handler):
        handler.rfile.read(handler.length // 2)
        reached.set()
        process.wait()
        return 500

    if fault == "kill":
        hub.faults["verify"] = [lambda _: hub.faults.update(put=[hang])]
        with subprocess.Popen([*COMMAND, "publish", built, REPO], env=os.environ | hub.env) as process:
            assert reached.wait(120)
            process.kill()
    elif fault == "stale parent":
        hub.faults["commit"] = [lambda _: old.append(hub.push(REPO, {"README.md": "Mine. And more."}))]
        assert "Someone else pushed" in publish(hub, built, status=1).stderr
    else:
        hub.faults["commit"] = [fault] * 6
        assert "6 times" in publish(hub, built, status=1).stderr
    assert (hub.repositories[REPO].refs["main"], bool(hub.received)) == (old[-1], True)

    publish(hub, built)

    assert holds(hub, built)
    assert len(hub.received) == len(set(hub.received))
    assert ("Mine. And more." if fault == "stale parent" else "Mine.") in held(hub)["README.md"].read_text()


def test_a_hub_that_shows_other_bytes_is_noticed(hub, built):
    def tamper(_):
        held(hub)["config.json"] = hub.keep(b"{}")

    hub.faults["commit"] = [lambda _: hub.faults.update(tree=[tamper])]

    assert "does not show config.json as sent" in publish(hub, built, status=1).stderr


@pytest.mark.slow
def test_a_branch_a_tag_and_a_pull_request_leave_main_alone(hub, built):
    main = hub.push(REPO, {"README.md": "Mine."})

    publish(hub, built, "--branch", "int4/cw", "--tag", "v1")
    taken = publish(hub, built, "--tag", "v1", status=2)
    proposals = [publish(hub, built, "--create-pr") for _ in range(2)]

    refs = hub.repositories[REPO].refs
    assert (refs["main"], refs["v1"], "refs/pr/2" in refs) == (main, refs["int4/cw"], False)
    assert holds(hub, built, "v1")
    assert holds(hub, built, "refs/pr/1")
    assert "revision='int4/cw'" in held(hub, "v1")["README.md"].read_text()
    assert "never moved" in taken.stderr
    assert all(f"{REPO}/discussions/1" in done.stdout for done in proposals)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("token", "repo", "options", "says"),
    [
        ("", REPO, [], "has none"),
        ("hf_" + "x" * 34, REPO, [], "wrong or has expired"),
        (READ_TOKEN, REPO, [], "read-only"),
        (NARROW_TOKEN, "me/new", [], "write access to this repository"),
        (WRITE_TOKEN, "watched/new", [], "Publish under me or my-org"),
        (WRITE_TOKEN, "tiny", [], "not a Hub id"),
        (WRITE_TOKEN, None, [], "No repository is named"),
        (WRITE_TOKEN, REPO, ["--private"], "is public"),
        (WRITE_TOKEN, REPO, ["--base-model", REPO], "own source"),
        (WRITE_TOKEN, "me/new", ["--license", "mine"], "does not accept the card"),
    ],
    ids=lambda value: "" if str(value).startswith("hf_") else str(value),
)
def test_a_refusal_is_plain_and_changes_nothing(hub, built, token, repo, options, says):
    commit = hub.push(REPO, {"README.md": "Mine."})

    done = publish(hub, built, *options, repo=repo, status=1 if "card" in says else 2, HF_TOKEN=token)

    assert says in done.stderr
    assert not token or token not in done.stderr
    assert {name: repo.refs for name, repo in hub.repositories.items()} == {REPO: {"main": commit}}


@pytest.mark.slow
@pytest.mark.parametrize(("family", "target"), [("idefics3", {}), ("phi3_v", {"runtime": "ovms"})])
def test_a_build_that_never_ran_is_run_first_and_its_cards_code_works(hub, store, copy_of, tmp_path, family, target):
    source = copy_of(store.checkpoint(family), "source")
    (source / "README.md").write_text("---\nlicense: gemma\n---\n")
    folder = build_from(source, tmp_path / "out", {"target": target}, checks="static").directory
    shape_image("red", "circle", (56, 56)).save(tmp_path / "photo.jpg")

    publish(hub, folder)

    card = held(hub)["README.md"].read_text()
    assert json.loads(held(hub)["vlmconvert.json"].read_text())["checks"]["runs"]
    assert front_matter(hub)["license"] == "gemma"
    assert ("Not run in OpenVINO Model Server" in card) == bool(target)
    snippet = re.findall(r"(?s)```python\n(.*?)```", card)[-1]  # for OVMS, the request comes before it
    assert subprocess.check_output([sys.executable, "-c", snippet], env=os.environ | hub.env, cwd=tmp_path).strip()


@pytest.mark.slow
def test_another_target_is_run_anew_and_gets_its_own_load_settings(hub, built):
    publish(hub, built, "--runtime", "ovms")

    assert json.loads(held(hub)["runtime_properties.json"].read_text())["runtime"] == "ovms"
    assert "graph.pbtxt" in held(hub)
    assert "--set source.model=PATH" in held(hub)["README.md"].read_text()
