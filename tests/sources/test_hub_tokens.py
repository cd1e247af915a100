"""Tokens are hidden in messages and refused in published files. Words that only start like one are left alone."""

import pytest

from vlmconvert.convert.publish.contents import refuse_secrets
from vlmconvert.core.errors import VlmconvertError
from vlmconvert.core.wording import printable, shortened, without_secrets

RANDOM = "qZXwRtYUiopLKjhGFdsaMNbvCXzPOiuYTr"
JWT = ".".join(["eyJ" + "hbGciOiJub25lIn0", "eyJ" + "tYWRlIjoidXAifQ", "s1G-n_atUre"])
TOKENS = [
    *(prefix + RANDOM for prefix in ("hf_", "api_org_", "hf_oauth_", "hf_app_", "hf_oauth__refresh_")),
    *(prefix + JWT for prefix in ("hf_jwt_", "hf_oauth_")),
    f"hf_{RANDOM}42abCD",
    f"hf_oauth_{RANDOM[:12]}-{RANDOM[12:]}",
]
NAMES = [
    *("hf_hub_download", "hf_oauth_expiration_minutes", "hf_jwt_public_keys_of_the_dataset_viewer", "api_org_id"),
    *("hf_AutoModelForImageTextToTextGeneration", "hf_convertCheckpointToSafetensors", "hf_oauth_clientIdOfThisSpace"),
    *("hf_" + "0123456789abcdef" * 2, "rlhf_" + "c0ffee" * 6 + "c0de", "hf_oauth_client_settings.redirect_uri"),
    *("Bearer authentication is required", "the Bearer YOUR_TOKEN", "https://host:8000/a@b"),
]


def is_refused(text, folder):
    (folder / "README.md").write_text(text)
    try:
        refuse_secrets(folder / "README.md", "README.md", folder)
    except VlmconvertError as error:
        return "holds a Hub token" in error.message
    return False


@pytest.mark.parametrize("token", TOKENS, ids=range(len(TOKENS)))
def test_a_token_is_hidden_whole_and_never_published(token, tmp_path):
    assert printable(f'Use "{token}". Or {token}.') == 'Use "***". Or ***.'
    assert shortened(f"It is {token}", 30) == "It is ***"
    assert is_refused(f"token={token}", tmp_path)


@pytest.mark.parametrize("name", NAMES)
def test_a_name_is_shown_and_published(name, tmp_path):
    assert printable(f"See {name}.") == f"See {name}."
    assert not is_refused(name, tmp_path)


@pytest.mark.parametrize("place", ["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "login"])
def test_the_value_in_use_is_a_token_whatever_its_shape(place, monkeypatch, tmp_path):
    value = "our-mirror+key"
    assert without_secrets(value) == value
    if place == "login":
        (tmp_path / "token").write_text(f"{value}\n")
        monkeypatch.delenv("HF_TOKEN_PATH", raising=False)
        monkeypatch.setenv("HF_HOME", str(tmp_path))
    else:
        monkeypatch.setenv(place, value)

    assert without_secrets(f"key={value};") == "key=***;"
    assert is_refused(value, tmp_path)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (rf"a\nhf_{RANDOM}", r"a\n***"),
        (f"?token%3Dhf_jwt_{JWT}&a=1", "?token%3D***&a=1"),
        ("{'authorization': 'Bearer opensesame'}", "{'authorization': 'Bearer ***'}"),
        (f"Bearer hf_{RANDOM}", "Bearer ***"),
        ("https://me:secret@proxy/", "https://***@proxy/"),
        (f"https://cdn/file?X-Amz-Signature={RANDOM}&a=1", "https://cdn/file?X-Amz-Signature=***&a=1"),
    ],
    ids=range(6),
)
def test_a_secret_is_found_inside_other_text(text, shown):
    assert without_secrets(text) == shown
