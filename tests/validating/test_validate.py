import json
import os
import random
import re
import shutil

import pytest

import vlmconvert
from tests.support import damage
from tests.support.commands import invoke, spawn
from tests.support.files import edit_json, hashes, overwrite, replace_text
from tests.support.hub import serve
from tests.support.store import FAMILIES, faults_of_export
from vlmconvert.core.hashes import FileRecord
from vlmconvert.families import family_of
from vlmconvert.modeldir.directory import open_directory
from vlmconvert.modeldir.manifest import Manifest
from vlmconvert.modeldir.model_files import model_files
from vlmconvert.validators.rules import RULES

QWEN = "qwen2_5_vl"


@pytest.fixture
def faulty(store, copy_of):
    folder = copy_of(store.export(QWEN))
    edit_json(folder / "preprocessor_config.json", patch_size=16)
    return folder


@pytest.mark.parametrize("family", FAMILIES)
def test_optimum_clis_exports_give_no_finding_but_their_known_faults(store, family):
    report = vlmconvert.validate(store.export(family))

    assert [finding.rule for finding in report.findings] == faults_of_export(family)
    assert {skipped.rule for skipped in report.skipped if skipped.applies} == {
        *("RUN001", "RUN002", "RUN003", "RUN004", "RUN007"),
        *("QUAL001", "QUAL002", "QUAL003", "PATH001"),
        *["PATH004"] * bool(family_of(family).imaging.pixel_grid),
    }


@pytest.mark.parametrize("family", FAMILIES)
def test_a_run_covers_every_scenario_on_every_backend(store, family):
    report = vlmconvert.validate(store.build(family), run=True, ignore=["PATH004"])

    assert (report.findings, "PATH001" in report.passed) == ((), True)
    cold, warm, *others = report.runs
    assert (warm.scenarios, "RUN007" in report.passed) == (("one image from a warm cache",), True)
    assert [run.backend for run in (cold, *others)] == (["PA", "SDPA"] if report.runtime == "genai" else [""])
    assert {run.scenarios for run in (cold, *others)} == {
        ("text only", "one image", "a second turn", "another image", "two images")
    }


@pytest.mark.slow
def test_a_run_finds_that_qwen3_vl_needs_an_image_without_paged_attention(store):
    report = vlmconvert.validate(store.export("qwen3_vl"), run=True, ignore=["PATH"])

    (finding,) = report.findings
    assert (finding.rule, len(report.runs[0].scenarios)) == ("RUN002", 5)
    assert "text only on CPU with the SDPA backend" in finding.message
    assert "Use paged attention" in finding.fix


@pytest.mark.slow
def test_crlf_and_links_and_an_accented_path_change_nothing(store, copy_of, tmp_path):
    blobs, snapshot = copy_of(store.export(QWEN), "blobs"), tmp_path / "mes modèles" / "Größe 1"
    snapshot.mkdir(parents=True)
    for index, path in enumerate(list(blobs.iterdir())):
        if path.suffix != ".bin":
            path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
        (snapshot / path.name).symlink_to(os.path.relpath(path.rename(blobs / str(index)), snapshot))

    changed, clean = (vlmconvert.validate(folder, run=True) for folder in (snapshot, store.export(QWEN)))

    assert (changed.findings, changed.passed) == (clean.findings, clean.passed)


def test_crlf_in_a_directory_with_a_manifest_is_a_note(store, copy_of):
    folder = copy_of(store.build("llava"))
    (folder / "config.json").write_bytes((folder / "config.json").read_bytes().replace(b"\n", b"\r\n"))

    assert [(finding.rule, finding.severity) for finding in vlmconvert.validate(folder).findings] == [
        ("FILE012", "note")
    ]


@pytest.mark.slow
def test_validation_writes_nothing_and_runs_none_of_the_directorys_code(store, copy_of, tmp_path):
    folder, witness = copy_of(store.export("minicpmv")), tmp_path / "ran"
    for module in ("minicpmv.py", "json.py", "openvino.py"):
        (folder / module).write_text(f"open({str(witness)!r}, 'w')")
    before = hashes(folder)

    in_genai = spawn("validate", ".", "--run", cwd=folder)
    in_optimum = spawn("validate", ".", "--run", "--runtime", "optimum", cwd=folder)

    assert "ran genai" in in_genai.stdout
    assert "add --trust-remote-code" in in_optimum.stdout
    assert not witness.exists()
    assert hashes(folder) == before


@pytest.mark.parametrize("path", ["../secret", "/etc/passwd", "C:\\secret", "static/../../secret"])
def test_a_manifest_cannot_point_out_of_the_directory(store, copy_of, path):
    folder = copy_of(store.export("llava"))
    Manifest({}, {}, {}, {path: FileRecord(1, "0" * 64)}).write(folder)

    report = vlmconvert.validate(folder, select=["FILE"])

    assert [finding.rule for finding in report.findings] == ["FILE011"]
    assert "FILE012" not in report.passed


def test_every_rule_is_accounted_for_and_what_a_fault_blocks_is_skipped(faulty):
    report = vlmconvert.validate(faulty, run=True)

    reasons = {skipped.rule: skipped.reason for skipped in report.skipped}
    assert reasons["PROMPT008"] == reasons["RUN001"] == "SHAPE005 must be fixed first"
    assert sorted([*report.passed, *reasons, "SHAPE005"]) == sorted(rule.code for rule in RULES)


def test_two_faults_give_two_findings(store, faulty):
    damage.cut("openvino_language_model.bin")(faulty, store)

    assert [finding.rule for finding in vlmconvert.validate(faulty).findings] == ["FILE008", "SHAPE005"]


def test_json(faulty):
    result = invoke("validate", faulty, "--format", "json")

    report = json.loads(result.stdout)
    assert (result.exit_code, report["ok"]) == (1, False)
    (finding,) = report["findings"]
    assert finding.keys() == {"rule", "name", "severity", "file", "message", "fix", "expected", "actual", "repair"}
    assert (finding["file"], finding["expected"], finding["actual"]) == ("preprocessor_config.json", "14", "16")
    assert all(skipped["rule"] and skipped["reason"] for skipped in report["skipped"])


def test_one_absent_directory_gives_json_too(tmp_path):
    result = invoke("validate", tmp_path / "absent", "--format", "json")

    assert (result.exit_code, json.loads(result.stdout)["ok"]) == (2, False)


@pytest.mark.parametrize("vocabulary", ["tekken.json", "spiece.model"])
def test_a_vocabulary_that_satisfies_the_rule_is_also_one_of_the_models_files(store, copy_of, vocabulary):
    folder = copy_of(store.export("llava"))
    (folder / "tokenizer.json").rename(folder / vocabulary)

    assert vlmconvert.validate(folder, runtime="optimum", select=["FILE001"]).findings == ()
    assert vocabulary in model_files(open_directory(folder))


def test_text_from_the_directory_stays_text(store, copy_of):
    folder = copy_of(store.export("llava"), "a,b")
    replace_text(folder / "openvino_vision_embeddings_model.xml", "pixel_values", "x&#10;::error::100%&#155;2J")

    annotation, *rest = invoke("validate", folder, "--format", "github").stdout.splitlines()

    assert re.match(
        r"::error file=\S+a%2Cb/openvino_vision_embeddings_model.xml,title=PARAM004 absent-input::", annotation
    )
    assert "x%0A::error::100%25\\x9b2J" in annotation
    assert not any(line.startswith("::error") for line in rest)


@pytest.mark.parametrize(
    ("options", "status"),
    [
        (["--ignore", "SHAPE005"], 0),
        (["--ignore", "preprocessing-mismatch"], 0),
        (["--select", "tok,file"], 0),
        (["--select", "SHAPE"], 1),
        (["--select", "SHPE005"], 2),
    ],
)
def test_rules_can_be_selected_and_ignored(faulty, options, status):
    assert invoke("validate", faulty, *options).exit_code == status


def test_defaults_come_from_the_manifest(store, copy_of):
    folder = copy_of(store.build("llava"))
    edit_json(
        folder / "vlmconvert.json",
        recipe__target={"device": "npu"},
        recipe__prompt={"max_prompt_len": 512, "images": 2},
    )

    stated, overridden = vlmconvert.validate(folder), vlmconvert.validate(folder, device="CPU", images=3)

    assert (stated.device, stated.budget.limit, stated.budget.images) == ("npu", 512, 2)
    assert (overridden.device, overridden.budget.images) == ("cpu", 3)


def test_a_hub_id_is_validated_without_its_weights(store, copy_of, tmp_path):
    good, bad = store.build(QWEN), copy_of(store.build(QWEN))
    overwrite(bad / "openvino_language_model.bin", 5000, b"x")
    with serve(tmp_path / "home", {"owner/good": good, "owner/bad": bad}) as hub:
        reports = [
            json.loads(spawn("validate", f"owner/{name}", "--format", "json", env=hub.env).stdout)
            for name in ("good", "bad")
        ]

    assert [[finding["rule"] for finding in report["findings"]] for report in reports] == [[], ["FILE012"]]
    assert {"FILE008", "FILE012", "TOK002", "PROMPT008"} <= set(reports[0]["passed"])
    (unread,) = (skipped for skipped in reports[0]["skipped"] if skipped["rule"] == "FILE009")
    assert (unread["reason"], unread["applies"]) == ("the models' weights were not downloaded", True)
    assert not [file for file, _ in hub.downloads if file.endswith("_model.bin")]


@pytest.mark.parametrize(
    "arguments", [["./absent"], [__file__], [".", "--image-size", "big"], [".", "--runtime-version", "new"]]
)
def test_bad_usage(arguments):
    result = invoke("validate", *arguments)

    assert result.exit_code == 2
    assert result.stderr.startswith("error: ")


ODD_VALUES = [
    None,
    0,
    -1,
    1,
    1e308,
    10**30,
    0.5,
    "",
    "x",
    "\ud800",
    True,
    [],
    [[]],
    [None],
    {},
    {"a": 1},
    [0, 0, 0],
    2**31,
]
ODD_TEXT = ["", "-1", "0", "x", "?", "...", "9" * 30, "1,2", "Const", "Parameter", "Result", "f16", "i64", "&#10;", "٣"]


def mangle_json(text, chance):
    data = json.loads(text)
    for _ in range(chance.randint(1, 6)):
        section = data
        key = chance.choice(list(section))
        while isinstance(section[key], dict) and section[key] and chance.random() < 0.8:
            section = section[key]
            key = chance.choice(list(section))
        section[key] = chance.choice(ODD_VALUES)
    return json.dumps(data)


def mangle_xml(text, chance):
    pattern = chance.choice(
        [r'(?<==")[^"]*(?=")', r"(?<=<dim>)[^<]*", r"<(edge|data|dim)\b[^\n]*", r"(?s)<(in|out)put>.*?</\1put>"]
    )
    spans = [match.span() for match in re.finditer(pattern, text)]
    for start, end in sorted(chance.sample(spans, min(len(spans), chance.choice([1, 3, 30]))), reverse=True):
        text = text[:start] + ("" if text[start] == "<" else chance.choice(ODD_TEXT)) + text[end:]
    return text


def mangle_text(text, chance):
    start = chance.randrange(len(text))
    return (
        text[:start]
        + chance.choice(["", "\0", "<", '"', "[" * 5000])
        + text[start + chance.choice([1, 50, len(text)]) :]
    )


def mangled_reports(store, folder, family, rounds, **options):
    original, chance = store.export(family), random.Random(family)
    shutil.copytree(original, folder)
    damage.add_manifest(folder)
    files = sorted(path for path in folder.iterdir() if path.suffix in (".xml", ".json") and path.name != "vocab.json")
    for _ in range(rounds):
        path = chance.choice(files + [folder / "config.json", folder / "preprocessor_config.json"] * 4)
        text = path.read_text()
        mangle = mangle_text if chance.random() < 0.15 else mangle_json if path.suffix == ".json" else mangle_xml
        path.write_text(mangle(text, chance))
        target = chance.choice([{}, {"device": "npu"}, {"runtime": "optimum"}, {"runtime": "ovms"}])
        yield vlmconvert.validate(folder, **target, **options)
        path.write_text(text)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["qwen3_vl", "llava_next", "minicpmv", "idefics3", "phi3_v"])
@pytest.mark.parametrize(
    ("rounds", "ignore"),
    [(120, ["TOK", "PROMPT", "PARAM008"]), (8, []), (120, [])],
    ids=["files", "all", "long"],
)
def test_mangled_files_never_give_a_traceback(store, tmp_path, family, rounds, ignore):
    reports = list(mangled_reports(store, tmp_path / "model", family, rounds, ignore=ignore))

    assert sum(not report.ok for report in reports) > rounds / 2
    assert all(json.dumps(report.to_dict()) for report in reports)
