"""Reading from the Hub with the real client, against a loopback Hub that fails when told to."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.hub import FINE_GRAINED, NARROW_TOKEN, WRITE_TOKEN, serve
from tests.support.hub_state import COMMIT
from vlmconvert.core.hub_names import parse_dataset_name

# In a process of its own, since the client reads its settings once. Waits are noted instead of slept.
SCRIPT = """
import json, time
waits = []
time.sleep = waits.append
from vlmconvert.convert.source.locating import read_json
from vlmconvert.core import hub, hub_requests
from vlmconvert.core.errors import VlmconvertError
from vlmconvert.samples.hub_dataset import data_files
hub.MOST_ENTRIES = 30
hub_requests.READ_SECONDS = 3
model = lambda: hub.open_hub("owner/tiny")
try:
    print(json.dumps({"value": %s, "waits": waits}))
except VlmconvertError as error:
    print(json.dumps({"message": error.message, "fix": error.fix, "status": error.exit_code, "waits": waits}))
"""
RANGE = "json.loads(model().read('config.json', 0, 99))"
WHOLE = "read_json(model(), 'config.json')"
LIMITED = (429, {"RateLimit": '"api";r=0;t=45'})


@pytest.fixture
def hub(tmp_path):
    with serve(tmp_path / "home", {}) as hub:
        hub.push("owner/tiny", {f"{number}.txt": "" for number in range(24)} | {"config.json": '{"a": 1}'})
        yield hub


def read(hub, expression, **env):
    command = [sys.executable, "-P", "-c", SCRIPT % expression]
    done = subprocess.run(command, env=os.environ | hub.env | env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout) | {"stderr": done.stderr}


@pytest.mark.parametrize(
    ("expression", "faults", "waits"),
    [
        (RANGE, {"info": [LIMITED], "tree": [None, LIMITED], "download": [LIMITED]}, [46, 46, 46]),
        (WHOLE, {"download": [LIMITED, None, LIMITED]}, [46, 46]),
        (WHOLE, {"download": [None, "cut short", None, 429]}, [1, 0]),
        (RANGE, {"info": ["drop"], "tree": [(502, {})], "download": [(503, {}), "drop", "cut short"]}, [1, 1, 1, 2, 4]),
        (RANGE, {"download": [(503, {"RateLimit": '"api";r=0;t=45'}), (429, {"Retry-After": 7})]}, [1, 7]),
        (RANGE, {"download": [(429, {"RateLimit": '"pages";r=9;t=200, "resolvers";t=3;r=0'})]}, [4]),
        (RANGE, {"download": [(429, {"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT", "RateLimit": "?"})]}, [0]),
    ],
    ids=["limit", "limit in a download", "broken download", "faults", "other headers", "two limits", "date"],
)
def test_a_read_is_tried_again_after_the_wait_that_the_hub_asks_for(hub, expression, faults, waits):
    hub.faults = faults

    result = read(hub, expression)

    assert (result.get("value"), result["waits"]) == ({"a": 1}, waits)
    assert f"Trying again in {waits[0]} s" in result["stderr"]


@pytest.mark.parametrize(("token", "expression"), [("", WHOLE), (WRITE_TOKEN, RANGE)], ids=["no token", "token"])
def test_a_lasting_rate_limit_is_named_and_a_token_is_suggested_to_one_who_has_none(hub, token, expression):
    hub.faults["download"] = [LIMITED] * 6

    result = read(hub, expression, HF_TOKEN=token)

    assert "rate limit" in result["message"]
    assert result["waits"] == [46] * 5
    assert ("HF_TOKEN" in result["fix"]) == ("HF_TOKEN" in result["stderr"]) == (not token)


def test_a_wait_longer_than_the_hubs_window_is_reported_and_not_slept(hub):
    hub.faults["info"] = [(429, {"Retry-After": 3600})]

    result = read(hub, RANGE)

    assert (result["waits"], "in 60 min" in result["fix"]) == ([], True)


@pytest.fixture
def older(hub):
    """The commit that the local cache holds. The Hub has a newer one."""
    commit = hub.push("owner/tiny", {"model.safetensors": "weights"})
    assert read(hub, "model().fetch(['config.json', 'model.safetensors']).is_dir()")["value"]
    hub.push("owner/tiny", {"config.json": '{"a": 2}'})
    return commit


@pytest.mark.slow
@pytest.mark.parametrize("route", ["info", "tree"])
def test_a_slow_hub_is_asked_again_and_gives_its_newest_commit(hub, older, route):
    hub.faults[route] = ["stay silent"]

    assert read(hub, WHOLE).get("value") == {"a": 2}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("route", "fault"), [("info", "stay silent"), ("info", "drop"), ("info", 503), ("tree", "drop")]
)
def test_a_hub_that_keeps_failing_never_gives_the_cached_commit(hub, older, route, fault):
    hub.faults[route] = [fault] * 6

    result = read(hub, WHOLE)

    assert (result.get("value"), result.get("status")) == (None, 1)
    if route == "info" and fault != 503:
        assert f"HF_HUB_OFFLINE=1 to use the cached commit {older[:12]}" in result["fix"]


def test_a_stated_commit_is_read_from_the_cache_when_the_hub_fails(hub, older):
    hub.faults["info"] = ["drop"] * 6

    assert read(hub, f"read_json(hub.open_hub('owner/tiny', '{older}'), 'config.json')")["value"] == {"a": 1}


def test_without_a_network_the_cached_commit_is_used_and_named(hub, older):
    hub.shutdown()
    hub.server_close()

    result = read(hub, WHOLE)

    assert (result["value"], result["waits"]) == ({"a": 1}, [])
    assert f"the cached commit {older[:12]} of owner/tiny is used, and main may have a newer one" in result["stderr"]


def test_a_data_set_is_not_said_to_be_missing_from_the_cache_when_the_hub_fails(hub):
    hub.faults["info"] = ["drop"] * 6

    assert "did not answer" in read(hub, "hub.open_dataset('owner/tiny').commit")["message"]


@pytest.mark.slow
@pytest.mark.parametrize("expression", [RANGE, WHOLE], ids=["range", "whole"])
@pytest.mark.parametrize("commit", ["the same", "a later"])
def test_a_download_that_a_power_cut_left_short_is_made_again(hub, tmp_path, expression, commit):
    read(hub, WHOLE)
    (cached,) = tmp_path.glob("home/hub/*/snapshots/*/config.json")
    cached.write_text('{"a"')
    if commit == "a later":
        hub.push("owner/tiny", {"README.md": "New."})

    assert read(hub, expression).get("value") == {"a": 1}


@pytest.mark.parametrize("expression", [RANGE, WHOLE], ids=["range", "whole"])
def test_a_fine_grained_token_without_access_to_gated_models_gets_the_hubs_words(hub, expression):
    hub.gated = ["owner/tiny"]

    result = read(hub, expression, HF_TOKEN=NARROW_TOKEN)

    assert FINE_GRAINED in result["message"]
    assert "settings/tokens" in result["fix"]
    assert (result["status"], result["waits"]) == (2, [])


@pytest.mark.parametrize(
    ("status", "code", "words", "fix"),
    [
        (403, "GatedRepo", "Your request to access it is awaiting a review.", "Accept its terms"),
        (403, "", "Access to this resource is disabled.", "Check that you can open"),
        (401, "", "Invalid credentials in Authorization header", "wrong or has expired"),
    ],
)
def test_a_refusal_quotes_the_hub(hub, status, code, words, fix):
    hub.faults["download"] = [(status, {"X-Error-Code": code, "X-Error-Message": words})]

    result = read(hub, WHOLE)

    assert (words in result["message"], fix in result["fix"], result["status"]) == (True, True, 2)


def test_hf_transfer_without_its_package_does_not_stop_a_download(hub):
    assert read(hub, WHOLE, HF_HUB_ENABLE_HF_TRANSFER="1").get("value") == {"a": 1}


def test_a_listing_is_read_to_its_end_and_a_failed_page_is_the_only_one_asked_for_again(hub):
    hub.faults["tree"] = [None, None, 503]

    assert read(hub, "len(model().sizes)")["value"] == 25
    assert hub.requests.count("tree") == 4


@pytest.mark.parametrize(
    ("files", "says"), [([f"{number}.png" for number in range(31)], "more than 30 files"), (["a.tar"], "no Parquet")]
)
def test_a_data_set_that_cannot_be_read_is_refused_and_its_parquet_copy_is_offered(hub, files, says):
    hub.push("owner/set", dict.fromkeys(files, ""))
    hub.repositories["owner/set"].commit("refs/convert/parquet", {"default/train/0000.parquet": hub.keep(b"PAR1")})

    refused = read(hub, "data_files(hub.open_dataset('owner/set'), ())")
    copy = read(hub, "data_files(hub.open_dataset('owner/set', 'refs/convert/parquet'), ())")

    assert (says in refused["message"], refused["status"]) == (True, 2)
    assert "calibration.revision to refs/convert/parquet" in refused["fix"]
    assert copy["value"] == ["default/train/0000.parquet"]


@pytest.mark.parametrize("revision", ["refs/convert/parquet", "refs%2Fconvert%2Fparquet", COMMIT])
def test_the_address_of_a_parquet_copy_names_its_revision(revision):
    address = f"https://huggingface.co/datasets/owner/set/tree/{revision}/default/train"

    assert parse_dataset_name(address) == ("owner/set", revision.replace("%2F", "/"))
