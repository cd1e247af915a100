"""`evaluate`, and the task score in a build. The right answers come from GenAI, called directly."""

import csv
import io
import json
import re

import pytest

import vlmconvert
from tests.support import damage
from tests.support.commands import invoke
from tests.support.store import build_from, everywhere, python, toolchain_of
from vlmconvert.core.cache import Part, cache_folder
from vlmconvert.core.images import shape_image

TOKENS = 6
HOSTILE = "</td><script>alert(1)</script> What is it?"
PROMPTS = {"red": "What is it?", "blue": "Which colour?", "green": "Say more.", "yellow": HOSTILE}
ASK_GENAI = f"""
import json, sys, numpy, openvino, openvino_genai
from PIL import Image
pipeline = openvino_genai.VLMPipeline(sys.argv[1], "CPU")
def ask(file, prompt):
    image = openvino.Tensor(numpy.array(Image.open(file)))
    return pipeline.generate(prompt, images=[image], max_new_tokens={TOKENS}).texts[0].strip()
print(json.dumps([ask(f"{{sys.argv[2]}}/{{colour}}.png", prompt) for colour, prompt in {PROMPTS!r}.items()]))
"""


@pytest.fixture
def task(store):
    """The fp16 LLaVA gets the first three right, the second by its other accepted answer."""

    def make(folder):
        folder.mkdir()
        for colour in PROMPTS:
            shape_image(colour, "circle", (80, 60)).save(folder / f"{colour}.png")
        said = json.loads(python(toolchain_of("llava"), "-c", ASK_GENAI, store.build("llava"), folder))
        accepted = [[said[0]], ["something else", said[1]], [said[2]], ["never said"]]
        rows = [
            {"image": f"{colour}.png", "prompt": prompt, "answers": answers, "shop": 7}
            for (colour, prompt), answers in zip(PROMPTS.items(), accepted, strict=True)
        ]
        (folder / "task.jsonl").write_text("\n".join(map(json.dumps, rows)))

    return store.once(f"task-{TOKENS}", make, script=ASK_GENAI) / "task.jsonl"


@pytest.fixture
def scrambled(store, copy_of):
    folder = copy_of(store.build("llava"), "=scrambled")
    damage.scramble(folder, "openvino_text_embeddings_model")
    return folder


def evaluate(*arguments):
    return invoke("evaluate", *arguments, "--max-new-tokens", TOKENS)


def test_scores_speed_and_the_page_for_two_directories(store, task, scrambled, tmp_path):
    page = tmp_path / "page.html"

    done = evaluate(
        store.build("llava"), scrambled, "--probes", task, "--metric", "exact", "--page", page, "--format", "json"
    )

    evaluation = json.loads(done.stdout)
    good, bad = evaluation["results"]
    assert done.exit_code == 0
    assert [answer["score"] for answer in good["answers"]] == [1, 1, 1, 0]
    assert (good["score"], good["samples"], good["difference"]) == (0.75, 4, None)
    assert (bad["directory"], bad["score"], bad["difference"], bad["same_answers"]) == (str(scrambled), 0, -0.75, 0)
    assert good["score_interval"] == pytest.approx([0.3006, 0.9544], abs=1e-4)
    assert 0 < good["image_ms"] < good["first_token_ms"] <= good["first_token_ms_spread"][1]
    assert min(good["load_seconds"], good["tokens_per_second"]) > 0
    assert good["peak_memory"] > good["size"]
    assert "does not use: 'shop'" in evaluation["notes"][0] in done.stderr
    text = page.read_text()
    assert ("<script" in text, "&lt;script&gt;" in text) == (False, True)
    assert (text.count("<img"), text.count("<svg"), text.count("<circle")) == (4, 3, 6)


def test_a_run_that_is_interrupted_goes_on_and_a_finished_one_is_measured_anew(store, task):
    def interrupt(step):
        if step.done == 3 and step.unit == "samples":
            raise KeyboardInterrupt

    def asked(**options):
        steps = []
        evaluation = vlmconvert.evaluate(folder, task, max_new_tokens=TOKENS, progress=steps.append, **options)
        return [step.done for step in steps if step.unit == "samples"], evaluation

    folder = f"{store.build('llava')}/"  # a name of its own, so that no other test shares its journal
    with pytest.raises(KeyboardInterrupt):
        vlmconvert.evaluate(folder, task, max_new_tokens=TOKENS, progress=interrupt)
    (journal,) = {
        path.parent
        for path in cache_folder(Part.RESUMABLE).glob("answers-*/2-*.json")
        if not list(path.parent.glob("3-*"))
    }
    next(journal.glob("1-*")).write_text('{"text": "cut by a ki')

    steps, resumed = asked()
    again, anew = asked(metric=lambda answer, accepted: len(accepted) / 2)

    assert (steps, resumed.results[0].score) == ([2, 3], 0.75)
    assert f"{folder} was resumed, with 2 answers of an earlier run." in resumed.notes
    assert (again, anew.results[0].score) == ([0, 1, 2, 3], 0.625)


def test_a_faulty_directory_does_not_stop_the_others_and_without_answers_they_are_timed(
    store, task, scrambled, monkeypatch
):
    (scrambled / "openvino_language_model.bin").write_bytes(b"")
    monkeypatch.chdir(scrambled.parent)
    images = scrambled.with_name("images")
    images.mkdir()
    (images / "red.png").write_bytes(task.with_name("red.png").read_bytes())
    (images / "scan.pdf").write_bytes(b"%PDF-1.7")

    done = evaluate(scrambled.name, store.export("llava"), "--probes", images, "--format", "csv")

    bad, good = csv.DictReader(io.StringIO(done.stdout))
    assert (done.exit_code, bad["directory"], "FILE008" in bad["error"]) == (1, "'=scrambled", True)
    assert (good["score"], good["samples"], float(good["first_token_ms"]) > 0) == ("", "1", True)
    assert "only the images are used, and not scan.pdf" in done.stderr
    assert "nothing is scored" in done.stderr


@pytest.mark.parametrize(
    ("table", "arguments", "says"),
    [
        ("prompt\nWhy?", ["--metric", "anls"], "has an answer to score by"),
        ("prompt,answer\nWhy <ov_genai_image_0>?,a", [], "The prompt of text 1 holds"),
        ("prompt,answer\nWhy?,a", ["--device", "gpu"], "finds no Intel GPU"),
        ("prompt,answer\nWhy?,a", ["--page", "table.csv"], "is not an HTML page"),
        ("prompt,answer\nWhy?,a", ["--against", "./absent"], "absent"),
        ("prompt,answer,Answer\nWhy?,a,b", [], "two columns called answer"),
    ],
)
def test_bad_input_is_refused_before_a_model_is_loaded(store, tmp_path, monkeypatch, table, arguments, says):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "table.csv").write_text(table)

    done = evaluate(store.export("llava"), "--probes", "table.csv", *arguments)

    assert (done.exit_code, says in done.stderr, "Loading" in done.stderr) == (2, True, False), done.stderr


@pytest.mark.slow
def test_the_source_sees_images_in_the_size_that_ships(store, task, tmp_path):
    source = store.checkpoint("qwen2_5_vl")
    settings = everywhere("qwen2_5_vl", "fp32") | {"prompt.max_prompt_len": 128, "target.runtime": "optimum"}
    folder = build_from(source, tmp_path / "small", settings, checks="static").directory
    shape_image("red", "circle", (900, 700)).save(tmp_path / "large.png")
    (tmp_path / "task.csv").write_text("image,prompt,answer\nlarge.png,What is it?,never said\n," + "a " * 200 + ",x")
    config = folder / "generation_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"repetition_penalty": 1.0}))

    done = evaluate(folder, "--probes", tmp_path / "task.csv", "--against", source)

    assert done.exit_code == 0, done.stderr
    assert re.search(r"small .* \+0\.00 \(-0\.69 to \+0\.69\) +50%", done.stdout), done.stdout
    assert "could not take 1 sample, counted as wrong: The prompt takes" in done.stdout
    assert "The source itself gets 2 of 2 wrong" in done.stdout


@pytest.mark.slow
def test_a_compressed_directory_can_be_the_baseline_and_the_cpu_says_when_it_stands_in(store, task):
    baseline = store.build("llava", "int8")

    evaluation = vlmconvert.evaluate(
        [store.build("llava")], task, against=baseline, device="npu", max_new_tokens=TOKENS
    )

    assert (evaluation.source.directory, evaluation.baseline) == (str(baseline), str(baseline))
    assert evaluation.results[0].difference == evaluation.results[0].score - evaluation.source.score
    assert "executed by the CPU" in evaluation.results[0].device
    assert any("say nothing about one" in note for note in evaluation.notes)


@pytest.mark.parametrize("quality", ["{min_score: 0.9}", "{metric: anls, probes: bare.csv}"])
def test_a_score_needs_probes_with_answers(store, recipe, tmp_path, quality):
    (tmp_path / "bare.csv").write_text("prompt\nWhy?")

    with pytest.raises(vlmconvert.RecipeError, match="needs probes that have answers"):
        vlmconvert.build(recipe(store.checkpoint("llava"), f"quality: {quality}"), dry_run=True)


def scored_build(store, task, output, min_score, **language):
    quality = {"probes": task, "metric": "exact", "min_score": min_score, "answer_tokens": TOKENS}
    settings = everywhere("llava", "fp16") | {f"submodels.language.{key}": value for key, value in language.items()}
    return build_from(store.checkpoint("llava"), output, settings | {"quality": quality})


@pytest.mark.slow
def test_a_floor_that_the_source_misses_too_fails_the_build_and_blames_no_format(store, task, tmp_path):
    with pytest.raises(vlmconvert.CheckFailed) as failure:
        scored_build(store, task, tmp_path / "out", 0.95)

    (error,) = failure.value.report.errors
    assert (error.rule, error.expected, error.actual) == ("QUAL002", "0.95", "0.75")
    assert ("The source itself scores" in error.message, "No format" in error.fix) == (True, True)
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_auto_keeps_the_first_setting_that_meets_the_score_and_the_manifest_has_no_sample(store, task, tmp_path):
    built = scored_build(store, task, tmp_path / "out", 0.75, weights="auto", gptq=False, awq=False, group_size=-1)

    *missed, kept = built.report.quality.trials
    assert missed
    assert max(trial.score for trial in missed) < 0.75 == kept.score
    manifest = (built.directory / "vlmconvert.json").read_text()
    figures = json.loads(manifest)["checks"]["quality"]
    assert (figures["score"], figures["task"]["samples"]) == (0.75, 4)
    assert not any(private in manifest for private in ("never said", "Which colour?", str(task.parent)))
