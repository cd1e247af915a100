import json

import pytest

from tests.support.commands import invoke, spawn
from tests.support.hub import serve
from vlmconvert.convert.publish.card_licence import card_licence, stated_licence
from vlmconvert.core.front_matter import licence_in
from vlmconvert.modeldir.licences import is_licence_file

LICENCES = [
    *("LICENSE", "LICENCE.md", "license.txt", "LICENSE-MODEL", "LICENSE-CODE", "MODEL_LICENSE", "LICENSE.pdf"),
    *("LICENSE-APACHE-2.0", "LICENSE.MIT", "LICENSE_LLAMA3.txt", "COPYING.LESSER", "NOTICE", "Notice.txt"),
    *("USE_POLICY.md", "GEMMA_TERMS_OF_USE.md", "THIRD_PARTY_NOTICES.md", "MiniCPM Model License.md"),
    *("Tongyi Qianwen LICENSE AGREEMENT", "LLAMA 3.2 COMMUNITY LICENSE", "Acme-VL Research License.txt"),
]
DATA = [
    *("license_plates_train.csv", "license_plates.txt", "LICENSE_PLATES", "license_key.txt", "LICENSE.key"),
    *("notices.jsonl", "notices.txt", "notice_2024.txt", "notice_to_tenant.md", "License_scan_0001.jpg"),
    *("license.jpg", "license.json", "license.lic", "license.py", "license_1.txt", "licenses.txt", "LICENSE.bak"),
    *("drivers_license.pdf", "tenant license agreement.pdf", "use_policy_violations.txt", ".license", "a/LICENSE"),
]


@pytest.mark.parametrize("name", LICENCES + DATA)
def test_a_licence_is_told_from_data_with_a_similar_name(name):
    assert is_licence_file(name) == (name in LICENCES)


MIT = {"license": "mit"}
OTHER = {"license": "other"}
NAMED = {"license_name": "qwen-research", "license_link": "LICENSE"}
URL = "https://example.org/terms"


@pytest.mark.parametrize(
    ("options", "existing", "source", "licence", "note"),
    [
        ((None, None, None), {}, NAMED, OTHER | NAMED, ""),
        ((None, None, None), {}, {"license": "unknown"} | NAMED, OTHER | NAMED, ""),
        ((None, None, None), OTHER, OTHER | NAMED, OTHER | NAMED, ""),
        ((None, None, None), NAMED, {}, OTHER | NAMED, ""),
        ((None, None, None), MIT, NAMED, MIT, "the source's is qwen-research"),
        ((None, None, None), {"license_name": "acme"}, NAMED, OTHER | {"license_name": "acme"}, "keeps its licence"),
        ((None, None, None), {}, {"license": "unknown"}, {}, "is unknown"),
        (("other", None, None), MIT, NAMED, OTHER | NAMED, ""),
        (("other", None, None), {}, MIT, OTHER, "has no name"),
        (("MIT", None, None), NAMED, NAMED, MIT, ""),
        ((None, "acme", None), NAMED, NAMED, OTHER | {"license_name": "acme"}, ""),
        ((None, "acme", URL), MIT, {}, OTHER | {"license_name": "acme", "license_link": URL}, ""),
        ((None, None, URL), {}, NAMED, OTHER | NAMED | {"license_link": URL}, ""),
        ((None, None, URL), MIT, {}, MIT | {"license_link": URL}, ""),
    ],
)
def test_a_name_and_a_link_stay_with_their_own_licence(options, existing, source, licence, note):
    notes = []

    assert card_licence(stated_licence(*options), licence_in(existing), licence_in(source), notes) == licence
    assert len(notes) == bool(note)
    assert note in "".join(notes)


def test_a_build_from_the_hub_knows_its_licence_without_the_hub(store, copy_of, tmp_path):
    source = copy_of(store.checkpoint("llava"))
    (source / "README.md").write_text("---\nlicense: other\nlicense_name: reader-terms\n---\n")
    (source / "LICENSE").write_text("The terms.")
    (tmp_path / "r.yaml").write_text("source: {model: owner/reader}")
    with serve(tmp_path / "home", {"owner/reader": source}) as hub:
        spawn("build", tmp_path / "r.yaml", "-o", tmp_path / "out", "--checks", "static", env=hub.env, check=True)

    found = json.loads(invoke("inspect", tmp_path / "out", "--format", "json").stdout)

    assert (found["license"], found["licence_files"]) == ("reader-terms", ["LICENSE"])
