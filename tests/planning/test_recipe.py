import json
import string
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from vlmconvert import RecipeError, UsageError
from vlmconvert.convert.recipe.reading import load_recipe, recipe_from
from vlmconvert.convert.recipe.schema import recipe_schema
from vlmconvert.core.hub_names import parse_hub_name

CLEAN = """\
# Modèle
source:
  model: owner/name
  revision: "0123456"
  trust_remote_code: true
target:
  device: npu
  runtime_version: "2025.10"
submodels:
  language: {weights: int4, group_size: 128, ratio: 0.8}
prompt:
  image_size: 448x448
  max_prompt_len: 1024
"""
MEANING = {
    "version": 1,
    "source": {"model": "owner/name", "revision": "0123456", "trust_remote_code": True},
    "target": {"device": "npu", "runtime_version": "2025.10"},
    "submodels": {"language": {"weights": "int4", "group_size": 128, "ratio": 0.8}},
    "prompt": {"image_size": "448x448", "images": 1, "max_prompt_len": 1024},
}


@pytest.fixture
def read(tmp_path):
    def read(content, *overrides):
        path = tmp_path / "recipe.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_recipe(path, overrides)

    return read


def problems(read, content, *overrides):
    with pytest.raises(RecipeError) as error:
        read(content, *overrides)
    return error.value.problems


@pytest.mark.parametrize("typed", ["10.15\u202fAM", "10.15 AM"])
def test_a_path_finds_a_name_with_a_typographic_space(read, tmp_path, typed):
    (tuned := tmp_path / "run at 10.15\u202fAM").mkdir()

    assert read(f"source: {{model: ./run at {typed}}}").source.model.path == tuned


def test_the_schema_is_a_valid_json_schema():
    Draft202012Validator.check_schema(recipe_schema())


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.encode("utf-16-le"),
        CLEAN.encode("utf-16-be"),
        CLEAN.encode("utf-32"),
        CLEAN.encode("utf-32-le"),
        CLEAN.encode("utf-32-be"),
        f"#模型\n{CLEAN}".encode("utf-16-le"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace("  ", "\xa0\xa0").encode(),
        f"---\n{CLEAN}...\n".encode(),
        json.dumps(MEANING).encode(),
        json.dumps({"$schema": "recipe.schema.json", **MEANING}, indent="\t").encode("utf-8-sig"),
    ],
    ids=range(14),
)
def test_however_it_was_saved(read, saved):
    assert read(saved).data == MEANING


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ("npu", "NPU"),
        ("npu", "“npu”"),
        ("int4", "INT4"),
        ("128", '"128"'),
        ("128", "128.0"),
        ("true", "yes"),
        ("true", "On"),
        ("448x448", "448 × 448"),
        ("448x448", "448"),
        ("448x448", "[448, 448]"),
        ('"0123456"', "0123456"),
        ('"2025.10"', "2025.10"),
        ("1024", "1,024"),
        ("0.8", "80%"),
        ("0.8", '"0,8"'),
        ("group_size", "Group-Size"),
        ("prompt:", "quality: ~\nprompt:\n  images: ~"),
        ("{weights: int4,", "{<<: {weights: int4, ratio: 0.1},"),
    ],
)
def test_however_it_was_typed(read, clean, typed):
    assert read(CLEAN.replace(clean, typed)).data == MEANING


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("https://huggingface.co/Qwen/Qwen2.5-VL-7B-Instruct", ("Qwen/Qwen2.5-VL-7B-Instruct", None)),
        ("hf.co/a/b/?library=transformers", ("a/b", None)),
        ("https://huggingface.co/a/b/tree/v1.0", ("a/b", "v1.0")),
        ("https://huggingface.co/a/b/blob/refs%2Fpr%2F3/config.json", ("a/b", "refs/pr/3")),
        ("https://huggingface.co/a/b.git", ("a/b", None)),
        ("https://example.com/a/b", None),
        ("../b", None),
    ],
)
def test_pasted_addresses(text, named):
    assert parse_hub_name(text) == named


def test_paths_are_relative_to_the_recipe_and_overrides_to_the_working_directory(read, tmp_path, monkeypatch):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(elsewhere)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))

    recipe = read("source: {model: ./a, base: ~/b}", "source.adapter=c #1")

    assert recipe.source.model.path == tmp_path / "a"
    assert recipe.source.base.path == tmp_path / "home" / "b"
    assert recipe.source.adapter.path == elsewhere / "c #1"


def test_all_errors_come_at_once_with_place_and_choices(read):
    text = CLEAN.replace("device: npu", "device: tpu").replace("weights", "wieghts").replace("448x448", "big")

    device, key, size = problems(read, text + "  max_prompt_len: 64\n")[:3]

    assert (device.place.line, device.place.column) == (7, 11)
    assert device.message == "target.device is 'tpu', but must be cpu, gpu or npu."
    assert (key.place.line, key.place.column) == (10, 14)
    assert key.fix.startswith("Did you mean weights?")
    assert (size.place.line, size.fix) == (12, "For example: 448x448")


BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("content", "line", "says"),
    [
        (CLEAN + "source:\n  model: a/b\n", 14, "'source' is a duplicate. It first appears in line 2"),
        ("source:\n\tmodel: a/b\n", 2, "does not allow a tab"),
        (f"```yaml\n{CLEAN}```\n", 1, "Markdown code fence"),
        ("#" * (1 << 20) + "\n", 0, "larger than 1 MiB"),
        (BOMB, 4, "aliases expanded"),
        ("a: &a [*a]", 1, "has no anchor"),
        ("a: " + "[" * 500, 1, "nesting"),
        ("source: !!python/object/apply:os.getcwd []", 1, "no YAML tags"),
        ('source: {model: "C:\\models"}', 1, "backslash"),
        ('source: {model: "C:\\new"}', 1, "backslash"),
        ("source: {model: modèle}".encode("cp1252"), 1, "not UTF-8"),
        ("", 0, "source.model is required"),
        ("source: a/b", 1, "must be a mapping"),
        ("device: npu\nsource: {model: a/b}", 1, "Did you mean target.device?"),
        ("version: 2\nsource: {model: a/b}", 1, "Upgrade vlmconvert"),
        (CLEAN.replace("1024", "1.024"), 13, "must be a whole number"),
        (CLEAN.replace("128", "0"), 10, "-1 for channel-wise"),
        (f"{CLEAN}---\n{CLEAN}", 14, "second document"),
    ],
    ids=range(18),
)
def test_refusals(read, content, line, says):
    (problem,) = problems(read, content)

    assert problem.place.line == line
    assert says in str(problem)


def test_overrides(read):
    text = "source: {model: a/b}\nsubmodels:\n  merger: &shared {weights: int8}\n  vision_embeddings: *shared\n"

    recipe = read(
        text, "submodels.merger.weights=FP16", "submodels.language.ignored_layers=[a, b]", "source.revision=007"
    )

    assert recipe.data["submodels"] == {
        "language": {"ignored_layers": ["a", "b"]},
        "vision_embeddings": {"weights": "int8"},
        "merger": {"weights": "fp16"},
    }
    assert recipe.source.model.revision == "007"
    assert read(CLEAN, "prompt.max_prompt_len=").prompt.max_prompt_len is None


def test_a_wrong_override_is_named(read):
    places = [str(problem.place) for problem in problems(read, CLEAN, "target.device=tpu", "prompt")]

    assert places == ["--set prompt", "--set target.device"]


@pytest.mark.parametrize(
    ("name", "says"), [("smolvlm-265m", "Did you mean smolvlm-256m"), ("a/b", "vlmconvert init a/b")]
)
def test_what_is_not_a_recipe(name, says):
    with pytest.raises(UsageError, match=says):
        load_recipe(name)


@settings(max_examples=300)
@given(st.integers(0, len(CLEAN)), st.integers(0, 12), st.text(string.printable + "×\0é", max_size=6))
def test_a_mangled_recipe_is_valid_or_refused(tmp_path_factory, start, length, inserted):
    path = tmp_path_factory.getbasetemp() / "mangled.yaml"
    path.write_bytes((CLEAN[:start] + inserted + CLEAN[start + length :]).encode())
    try:
        data = load_recipe(path).data
    except RecipeError as error:
        assert error.problems
    else:
        Draft202012Validator(recipe_schema()).validate(data)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows trims names itself")
@pytest.mark.parametrize("name", ["model ", " model", "“model”", "[v2] model", "'model'", "mod*"])
def test_a_folder_is_found_by_its_name_as_written(read, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model").mkdir()
    (tmp_path / name).mkdir()

    in_file = read(f"source: {{model: {json.dumps(name)}}}")
    overridden = read(CLEAN, f"source.model={name}")

    assert in_file.source.model.path == overridden.source.model.path == tmp_path / name


@pytest.mark.parametrize("section", ["source", "target", "submodels", "prompt", "toolchain", "quality", "calibration"])
def test_each_key_of_the_schema_has_a_typed_field(section):
    recipe = recipe_from({"source": {"model": "a/b"}, "submodels": {"language": {"weights": "int8"}}}, "typed")
    schema = recipe_schema()["properties"][section]
    typed = getattr(recipe, section)
    if section == "submodels":
        schema, typed = recipe_schema()["$defs"]["submodel"], typed["language"]

    assert set(vars(typed)) == {key for key in schema["properties"] if not key.endswith("revision")}
