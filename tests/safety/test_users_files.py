"""No command loses a file that the user made or edited, or opens a private folder."""

import json
import os
import shutil
import stat
import struct
import sys

import pytest

from tests.support.commands import invoke
from tests.support.files import edit_json, hashes, overwrite, replace_text
from tests.support.store import build_from
from vlmconvert.convert.output.staging import staging
from vlmconvert.convert.output.users_files import users_files
from vlmconvert.convert.skeleton.model import Unstreamable
from vlmconvert.core.cache import new_log, work_folder
from vlmconvert.core.own_pages import sealed_page
from vlmconvert.modeldir.files import PAGE
from vlmconvert.modeldir.manifest import read_manifest, record_files

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX modes")
WEIGHTS = "openvino_language_model.bin"


@pytest.fixture
def built(store, copy_of):
    """With a manifest that today's code wrote, however old the store is."""
    folder = copy_of(store.build("llava"))
    read_manifest(folder / "vlmconvert.json").write(folder)
    return folder


def write(path, text="mine"):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    return path


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def fix(folder, output, *options, status=0):
    result = invoke("fix", folder, "-o", output, *options)
    assert result.exit_code == status, result.output
    return result.output


@pytest.mark.parametrize(
    ("name", "found"),
    [
        ("model_cache/1.blob", []),
        ("__pycache__/a.pyc", []),
        (".DS_Store", []),
        ("model_cache/results.csv", ["model_cache"]),
        ("model_cache", ["model_cache"]),
        ("__pycache__/notes.txt", ["__pycache__"]),
        ("Thumbs.db/photo.jpg", ["Thumbs.db"]),
        (".vlmconvert-inputs", [".vlmconvert-inputs"]),
        (PAGE, [PAGE]),
    ],
)
def test_a_name_alone_does_not_make_a_file_disposable(built, name, found):
    write(built / name)

    assert users_files(built) == found


def test_an_edit_is_found_in_a_file_of_any_size_and_kind(built):
    with (built / WEIGHTS).open("r+b") as file:
        file.truncate(80 << 20)
    manifest = read_manifest(built / "vlmconvert.json")
    manifest.files[WEIGHTS] = record_files(built)[WEIGHTS]
    manifest.write(built)
    assert users_files(built) == []

    overwrite(built / WEIGHTS, 70 << 20, b"x")
    (built / "config.json").unlink()
    write(built / "config.json" / "notes.txt")
    edit_json(built / "vlmconvert.json", recipe__publish={"private": True})

    assert users_files(built) == ["an edited config.json", f"an edited {WEIGHTS}", "an edited vlmconvert.json"]


def test_what_the_user_added_or_edited_is_still_theirs_after_fix(built, store, recipe, tmp_path):
    write(built / "notes.txt")
    write(built / "LICENSE")
    write(built / "results" / "run.csv")
    edit_json(built / "generation_config.json", max_new_tokens=77)
    edit_json(built / "vlmconvert.json", recipe__publish={"private": True})
    first, second = tmp_path / "first", tmp_path / "second"

    assert "The copy lacks results." in fix(built, first)
    fix(built, first)  # the original still holds all of it
    fix(first, second)

    assert users_files(second) == ["LICENSE", "generation_config.json", "notes.txt", "vlmconvert.json"]
    assert "notes.txt" not in read_manifest(second / "vlmconvert.json").files
    assert invoke("build", recipe(store.export("llava")), "-o", second, "--dry-run").exit_code == 2
    write(first / "notes.txt", "more")
    assert "holds notes.txt, which" in fix(built, first, status=2)


def test_another_tools_model_is_still_the_users_after_fix(store, tmp_path):
    fix(store.export("llava"), tmp_path / "fixed")
    fix(store.export("llava"), tmp_path / "fixed", "--images", 2)

    assert WEIGHTS in users_files(tmp_path / "fixed")


def test_a_file_that_an_earlier_release_of_fix_listed_is_still_the_users(built):
    write(built / "notes.txt")
    record = vars(record_files(built)["notes.txt"])
    edit_json(built / "vlmconvert.json", checksum=None, **{"files__notes.txt": record})

    assert users_files(built) == ["notes.txt"]
    (built / PAGE).unlink()
    edit_json(built / "vlmconvert.json", checks__level="static")
    assert "chat_template.jinja" in users_files(built)


@pytest.mark.parametrize("text", ["", '{"format_version": 1,,}', '{"format_version": 99}', '{"format_version": 1}'])
def test_fix_refuses_a_manifest_that_it_cannot_read(built, tmp_path, text):
    write(built / "vlmconvert.json", text)

    assert "error: vlmconvert.json" in fix(built, tmp_path / "fixed", "--force", status=1)
    assert not (tmp_path / "fixed").exists()


def test_validate_replaces_only_its_own_unedited_page(built, tmp_path):
    page = tmp_path / "report.html"

    def status(*options):
        return invoke("validate", built, "--select", "FILE001", "--page", page, *options).exit_code

    assert [status(), status()] == [0, 0]
    replace_text(page, "<body>", "<body>My remarks")
    assert status() == 2
    assert "My remarks" in page.read_text()
    assert status("--force") == 0
    write(page, "<html>My home page</html>")
    assert status() == 2


def test_the_page_of_a_failure_goes_beside_one_that_the_user_edited(built):
    with staging(built) as stage:
        first = stage.failure_page
        write(first, "a report").write_bytes(sealed_page(write(first, "a report").read_bytes()))
        assert stage.failure_page == first
        replace_text(first, "a report", "my remarks")

        assert stage.failure_page.name == "model.vlmconvert-failed-2.html"


def test_cache_clear_leaves_what_only_has_a_similar_name(tmp_path, monkeypatch):
    monkeypatch.setenv("VLMCONVERT_CACHE", str(tmp_path))
    names = ["work/vlmconvert-projects", "compiled/vlmconvert-notes", f"toolchains/transformers-fork-{'a' * 40}"]
    for name in (*names, "logs/my.vlmconvert.log"):
        write(tmp_path / name)
    before = hashes(tmp_path)
    new_log("build")
    with work_folder() as folder:
        write(folder / "weights")
        shutil.copytree(folder, f"{folder}x")  # as a kill leaves it

    assert invoke("cache", "clear").exit_code == 0
    assert hashes(tmp_path) == before


@posix_only
def test_permissions_survive_a_rebuild_and_the_staging_area_is_private(built):
    built.chmod(0o2700)
    (built / WEIGHTS).chmod(0o400)
    write(built / "static" / "shapes.json").chmod(0o640)
    (built / "static").chmod(0o750)

    with staging(built) as stage:
        assert [mode(folder) & 0o77 for folder in (stage.work.parent, stage.work, stage.model)] == [0, 0, 0]
        write(stage.model / WEIGHTS, "new")
        write(stage.model / "static" / "shapes.json")
        page = write(stage.failure_page)
        page.write_bytes(sealed_page(page.read_bytes()))
        stage.swap()

    assert (built / WEIGHTS).read_text() == "new"
    assert [mode(built / name) for name in (".", WEIGHTS, "static", "static/shapes.json")] == [
        0o2700,
        0o400,
        0o750,
        0o640,
    ]
    assert mode(page) & 0o77 == 0


def share(folder, access_list):
    """Give it another group, which is returned, and a list that lets the owner in and user 4321 read."""
    entries = [(1, 7, -1), (2, 5, 4321), (4, 0, -1), (16, 5, -1), (32, 0, -1)]
    access = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    group = max(os.getgroups(), default=os.getgid()) if os.getuid() else 4321
    try:
        os.chown(folder, -1, group)
        os.setxattr(folder, access_list, access)
    except OSError:
        pytest.skip("this disk takes no access list or no other group")
    return group


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's access lists")
def test_the_group_and_the_access_list_survive_a_rebuild(built):
    group = share(built, "system.posix_acl_access")
    access = os.getxattr(built, "system.posix_acl_access")

    with staging(built) as stage:
        stage.swap()

    assert built.stat().st_gid == group
    assert os.getxattr(built, "system.posix_acl_access") == access


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's access lists")
def test_every_new_file_inherits_the_group_and_the_access_list_even_after_a_fallback(store, tmp_path, monkeypatch):
    def refuse(*_):
        raise Unstreamable("it is a test")

    monkeypatch.setattr("vlmconvert.convert.export.weightless.WeightlessExport.run", refuse)
    (shared := tmp_path / "shared").mkdir()
    group = share(shared, "system.posix_acl_default")
    shared.chmod(0o2750)
    modes_of_work = set()

    def look(_):
        modes_of_work.update(mode(work) & 0o777 for work in tmp_path.glob(".shared.vlmconvert/*"))

    result = build_from(store.checkpoint("llava"), shared, checks="static", progress=look)

    assert "The optimum engine was used, because it is a test." in result.notes
    assert [path.name for path in shared.iterdir() if path.stat().st_gid != group] == []
    assert [path.name for path in shared.iterdir() if "system.posix_acl_access" not in os.listxattr(path)] == []
    assert modes_of_work == {0o700}


@posix_only
def test_the_copy_of_a_private_directory_is_private(built, tmp_path):
    built.chmod(0o700)
    (built / WEIGHTS).chmod(0o600)

    fix(built, tmp_path / "fixed")

    assert [mode(tmp_path / "fixed"), mode(tmp_path / "fixed" / WEIGHTS)] == [0o700, 0o600]
    assert "changed" not in json.loads((tmp_path / "fixed" / "vlmconvert.json").read_text())
