"""A publish stops only when it must, and then says what the Hub holds."""

import os
import signal
import subprocess
import sys
import threading

import pytest

from tests.support.commands import COMMAND
from tests.support.hub import CI_TOKEN, WRITE_TOKEN, serve
from tests.support.hub_publishing import REPO, holds, publish


@pytest.fixture
def hub(tmp_path):
    with serve(tmp_path / "home", {}) as hub:
        hub.env["HF_TOKEN"] = WRITE_TOKEN
        yield hub


@pytest.fixture
def built(store):
    return store.build("llava")


@pytest.mark.parametrize(
    "env",
    [{"HF_TOKEN": WRITE_TOKEN, "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"}, {"HF_TOKEN": CI_TOKEN}],
    ids=["resource group", "trusted publisher"],
)
def test_someone_whom_the_hub_lets_write_is_not_refused(hub, built, env):
    hub.push("watched/shared", {"README.md": "Ours."})

    done = publish(hub, built, "--tag", "v1.0+int8", repo="watched/shared", **env)

    assert "vlmconvert.json" in hub.repositories["watched/shared"].files("v1.0+int8")
    assert "may refuse" not in done.stderr


def test_a_dry_run_warns_of_a_namespace_that_the_hub_may_refuse(hub, built):
    assert "warning: The Hub may refuse" in publish(hub, built, "--dry-run", repo="watched/new").stderr


def test_a_write_waits_for_the_rate_limit_and_a_long_limit_is_named(hub, built):
    hub.faults["commit"] = [(429, {"RateLimit": '"api";r=0;t=1'}), (429, {"RateLimit": '"api";r=0;t=3599'})]

    said = publish(hub, built, status=1).stderr

    assert "HTTP 429. Trying again in 2 s" in said
    assert "reached a rate limit" in said
    assert "Try again in 60 min" in said


@pytest.mark.slow
def test_no_request_waits_for_ever_on_a_silent_hub(hub, built):
    routes = ("whoami", "create", "branch", "preupload", "batch", "put", "verify", "commit", "tag")
    hub.faults = {route: ["stay silent"] for route in routes}
    impatient = (
        "from vlmconvert.core import hub_requests; hub_requests.READ_SECONDS = hub_requests.WRITE_SECONDS = 2;"
        "from vlmconvert.cli import main; main()"
    )
    command = [sys.executable, "-P", "-c", impatient, "publish", built, REPO, "--branch", "next", "--tag", "v1"]

    done = subprocess.run(command, env=os.environ | hub.env, capture_output=True, text=True, timeout=600)

    assert done.returncode == 0, done.stderr
    assert not any(hub.faults.values())
    assert holds(hub, built, "v1")


@pytest.mark.parametrize("way", ["HF_HUB_OFFLINE", "no server"])
def test_a_dry_run_shows_the_card_offline_and_says_what_it_did_not_check(built, tmp_path, way):
    with serve(tmp_path / "home", {}) as hub:
        env = {"HF_HUB_OFFLINE": "1"} if way == "HF_HUB_OFFLINE" else {"HF_TOKEN": WRITE_TOKEN}
    options = ["--base-model", "owner/tiny", "--license-name", "Acme", "--license-link", "TERMS.md"]

    done = publish(hub, built, "--dry-run", "--create-pr", *options, **env)
    real = publish(hub, built, *options, status=1, **env | {"HF_TOKEN": WRITE_TOKEN})

    assert "license: other\nlicense_name: acme\nlicense_link: TERMS.md\n" in done.stdout
    assert "## What was checked" in done.stdout
    assert "not compared with the Hub's" in done.stdout
    assert "front matter were not checked" in done.stderr
    assert "names TERMS.md, which is not published" in done.stderr
    assert "Trying again" not in done.stderr + real.stderr


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="Ctrl-C cannot be sent to one process")
@pytest.mark.parametrize(
    ("moment", "says", "has_landed"),
    [
        ("uploading", "No commit was made, so the model was not published. The Hub may already have created", False),
        ("before the commit", "has not confirmed it. It may still be made", False),
        ("before the reply", "Look at", True),
        ("tagging", "and to create the tag v1", True),
    ],
)
def test_after_ctrl_c_it_says_whether_the_commit_was_made(hub, built, moment, says, has_landed):
    reached = threading.Event()

    def hold(handler):
        if moment == "before the reply":
            handler.reply = lambda *_: None
            handler.name = REPO
            handler.repo = hub.repositories[REPO]
            handler.commit("main")
        reached.set()
        process.wait()
        return "drop"

    hub.handle_error = lambda *_: None  # the client is gone
    hub.faults[{"uploading": "batch", "tagging": "tag"}.get(moment, "commit")] = [hold]
    with subprocess.Popen(
        [*COMMAND, "publish", built, REPO, "--tag", "v1"],
        env=os.environ | hub.env,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert reached.wait(120)
        process.send_signal(signal.SIGINT)
        said = process.communicate()[1].splitlines()[-1]

    assert (process.returncode, holds(hub, built)) == (130, has_landed)
    assert says in said
    assert (hub.repositories[REPO].refs["main"] in said) == (moment == "tagging")


def test_an_error_after_the_commit_says_that_the_commit_was_made(hub, built):
    hub.faults["tag"] = [403]

    said = publish(hub, built, "--tag", "v1", status=2).stderr

    assert f"Commit {hub.repositories[REPO].refs['main']} was made" in said
    assert "refused to create the tag v1" in said
