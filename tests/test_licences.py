import pytest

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
