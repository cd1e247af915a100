import json
import pickle
from collections import Counter
from xml.etree import ElementTree

import pytest

import vlmconvert
from tests.support.runtime import observe
from tests.support.store import FAMILIES, OTHER_FAMILIES, RARER_REMOTE_CODE, WITH_CHECKPOINT, build_from, python
from vlmconvert.core.toolchains import installed_toolchain
from vlmconvert.families import all_families, family_of

# At these sizes no runtime has to resample, which each does in its own way. LLaVA-NeXT needs a square grid
# of tiles instead, since optimum-intel lays an oblong one out otherwise than transformers.
NATIVE_EDGE = {"llava": 56, "llava_next": 112, "gemma3": 112, "qwen2_vl": 224}
TOKENS = 20


def commonest_matrix_type(xml):
    sizes = Counter()
    for data in ElementTree.parse(xml).iterfind("layers/layer[@type='Const']/data"):
        if "," in data.get("shape"):
            sizes[data.get("element_type")] += int(data.get("size"))
    return sizes.most_common(1)[0][0]


@pytest.mark.slow
@pytest.mark.parametrize("weights", ["fp16", "int4"])
@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_builds_validates_and_generates(store, family, weights):
    built = store.build(family, weights)

    report = vlmconvert.validate(built)

    assert report.findings == ()
    assert "FILE012" in report.passed
    assert json.loads((built / "vlmconvert.json").read_text())["checks"]["runs"][0]["scenarios"] == ["one image"]
    assert commonest_matrix_type(built / "openvino_language_model.xml") == {"fp16": "f16", "int4": "u4"}[weights]


@pytest.mark.parametrize(
    ("family", "runtime"),
    [
        (family, runtime)
        for family in FAMILIES
        for runtime in ("genai", "optimum")
        if runtime in family_of(family).runtimes and not family_of(family).remote_code
    ],
)
def test_fp16_gives_the_greedy_tokens_of_transformers(store, family, runtime):
    edge = NATIVE_EDGE.get(family, 448)
    expected = store.reference(family, edge, TOKENS)

    assert observe(store.build(family), family, runtime=runtime, size=(edge, edge), tokens=TOKENS)["tokens"] == expected
    assert len(set(expected)) > 3


@pytest.mark.slow
def test_three_releases_of_transformers_from_one_install(store):
    manifests = [
        json.loads((store.build(family) / "vlmconvert.json").read_text())
        for family in ("phi3_v", "qwen2_5_vl", "qwen3_5")
    ]

    assert [manifest["versions"]["transformers"] for manifest in manifests] == ["4.53.3", "4.57.6", "5.2.0"]
    assert python(installed_toolchain(), "-c", "import transformers; print(transformers.__version__)") == "4.57.6\n"
    assert '<transformers_version value="5.2.0"' in (store.build("qwen3_5") / "openvino_language_model.xml").read_text()


@pytest.mark.slow
def test_a_family_without_image_facts_builds_with_the_general_checks_and_a_note(store, tmp_path):
    result = build_from(store.checkpoint("mistral3"), tmp_path / "out")

    assert "general checks only" in result.plan
    assert result.report.runs[0].scenarios == ("one image",)
    assert "PROMPT008" in {skipped.rule for skipped in result.report.skipped if skipped.applies}


def test_evidence_is_claimed_only_for_families_with_a_checkpoint():
    claimed = {name: family for name, family in all_families().items() if family.evidence != "not built here"}

    assert sorted(claimed) == sorted(WITH_CHECKPOINT + OTHER_FAMILIES + RARER_REMOTE_CODE)
    assert all((family.evidence == "stand-in") == family.remote_code for family in claimed.values())
    assert all(family.why_not_built or family.remote_code for family in all_families().values() if not family.is_proven)


def test_every_family_can_be_sent_to_a_worker():
    assert pickle.loads(pickle.dumps(all_families())).keys() == all_families().keys()


@pytest.mark.slow
def test_a_qwen3_5_fine_tune_builds_without_the_draft_head_that_its_config_names(store, copy_of, tmp_path):
    tuned = copy_of(store.checkpoint("qwen3_5"))
    config = json.loads((tuned / "config.json").read_text())
    config["text_config"]["mtp_num_hidden_layers"] = 1
    (tuned / "config.json").write_text(json.dumps(config))

    result = build_from(tuned, tmp_path / "out", {})

    assert result.report.ok
    assert not list(result.directory.glob("*mtp*"))
