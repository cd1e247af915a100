"""A prompt gets the tokens of the maker's processor, on every way that leads to the model."""

import re

import numpy as np
import pytest

import vlmconvert
from tests.support.commands import invoke
from tests.support.files import edit_json
from tests.support.jobs import losing
from tests.support.store import FAMILIES, build_from, everywhere
from vlmconvert.core.images import shape_image
from vlmconvert.families import Size, family_of
from vlmconvert.modeldir.directory import open_directory
from vlmconvert.modeldir.model import model_for
from vlmconvert.modeldir.prompts import IMAGE_ROW, Prompter
from vlmconvert.runtime.codecs import GenAICodec
from vlmconvert.runtime.scenarios import ONE_IMAGE

TEXT = "What is this?"
SIZE = Size(448, 448)
PICTURE = shape_image(*ONE_IMAGE.images[0], SIZE)
PARTS_ONLY = (
    "{% for message in messages %}{{ message['role'].upper() + ':' }}"
    "{% for part in message['content'] if part['type'] == 'image' %}{{ '<image>\n' }}{% endfor %}"
    "{% for part in message['content'] | selectattr('type', 'equalto', 'text') %}{{ part['text'] }}{% endfor %}"
    "</s>{% endfor %}{% if add_generation_prompt %}ASSISTANT:{% endif %}"
)


def makers_ids(checkpoint, family):
    """With None for each image token."""
    import transformers

    if family == "phi3_v":  # Microsoft's processor encodes the text on each side of an image by itself
        tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(checkpoint)
        message = {"role": "user", "content": f"<|image_1|>\n{TEXT}"}
        prompt = tokenizer.apply_chat_template([message], add_generation_prompt=True, tokenize=False)
        before, after = (tokenizer(piece).input_ids for piece in prompt.split("<|image_1|>"))
        return before + [None] * 757 + after
    processor = transformers.AutoProcessor.from_pretrained(checkpoint)
    message = {"role": "user", "content": [{"type": "image", "image": PICTURE}, {"type": "text", "text": TEXT}]}
    inputs = processor.apply_chat_template([message], add_generation_prompt=True, tokenize=True, return_dict=True)
    row = processor.tokenizer.convert_tokens_to_ids(family_of(family).imaging.row_token)
    return [None if id == row else id for id in np.asarray(inputs["input_ids"])[0].tolist()]


def our_ids(folder):
    import openvino_genai

    model = model_for(open_directory(folder))
    layouts = [model.imaging.layout(model.settings, SIZE, 0)]
    ids = Prompter(model.family, True).tokens(GenAICodec(openvino_genai.Tokenizer(folder)), TEXT, layouts)
    return [None if id == IMAGE_ROW else id for id in ids]


def lengths_in_genai(folder):
    """For a string, a chat history and as OVMS calls it, with and without paged attention."""
    import openvino
    import openvino_genai as genai

    lengths = set()
    for backend in ("PA", "SDPA"):
        pipeline = genai.VLMPipeline(folder, "CPU", ATTENTION_BACKEND=backend)
        history = genai.ChatHistory([{"role": "user", "content": TEXT}])
        tagged = [{"role": "user", "content": f"<ov_genai_image_0>{TEXT}"}]
        served = pipeline.get_tokenizer().apply_chat_template(tagged, True)
        # The history comes last, since it leaves the pipeline in a chat.
        for prompt, options in ((TEXT, {}), (served, {"apply_chat_template": False}), (history, {})):
            images = [openvino.Tensor(np.array(PICTURE))]
            result = pipeline.generate(prompt, images=images, max_new_tokens=1, **options)
            lengths.add(result.perf_metrics.get_num_input_tokens())
    return lengths


@pytest.mark.parametrize("family", ["gemma3", "llava", "phi3_v", "qwen2_5_vl"])
def test_a_build_has_the_makers_ids_on_every_path(store, family):
    expected = makers_ids(store.checkpoint(family), family)

    assert our_ids(store.build(family)) == expected
    assert lengths_in_genai(store.build(family)) == {len(expected)}


@pytest.mark.slow
@pytest.mark.parametrize(("family", "surplus"), [("gemma3", 1), ("llava", -1)])
def test_optimum_clis_export_differs_by_path_and_fix_ends_that(store, tmp_path, family, surplus):
    export = store.export(family)
    expected = makers_ids(store.checkpoint(family), family)

    (finding,) = vlmconvert.validate(export, ignore=["PATH002"]).findings
    assert invoke("fix", export, "-o", tmp_path / "fixed").exit_code == 0

    assert (finding.rule, finding.actual) == ("TOK009", str(1 + surplus))
    assert lengths_in_genai(export) == {len(expected), len(expected) + surplus}
    assert lengths_in_genai(tmp_path / "fixed") == {len(expected)}
    assert makers_ids(tmp_path / "fixed", family) == expected
    assert vlmconvert.validate(tmp_path / "fixed").findings == ()


@pytest.mark.slow
def test_the_budget_for_ovms_counts_the_second_start_token(store):
    budgets = [vlmconvert.validate(store.export("gemma3"), runtime=runtime).budget for runtime in ("genai", "ovms")]

    assert budgets[1].template_tokens == budgets[0].template_tokens + 1


@pytest.mark.slow
def test_a_template_that_reads_parts_only_works_in_genai(store, copy_of, tmp_path):
    source = copy_of(store.checkpoint("llava"))
    (source / "chat_template.jinja").write_text(PARTS_ONLY)

    result = build_from(source, tmp_path / "out", everywhere("llava", "fp16"), checks="static")

    assert result.report.findings == ()
    assert our_ids(result.directory) == makers_ids(source, "llava") == makers_ids(result.directory, "llava")


def planned(recipe, model, text=""):
    return vlmconvert.build(recipe(model, f"  trust_remote_code: true\n{text}"), dry_run=True).plan


@pytest.mark.parametrize("family", FAMILIES)
def test_the_plan_counts_as_the_checks_do(store, recipe, family):
    budget = vlmconvert.validate(store.export(family), select=["PROMPT008"]).budget

    plan = planned(recipe, store.checkpoint(family))

    assert f"{budget.image_tokens:,} for 1 x 448x448 + {budget.template_tokens} for the template" in plan


def test_a_tokenizer_without_tokenizer_json_is_measured_too(store, copy_of, recipe):
    source = copy_of(store.checkpoint("qwen2_5_vl"))
    whole = re.search(r"\d+ for the template", planned(recipe, source))[0]
    (source / "tokenizer.json").unlink()

    assert whole in planned(recipe, source)


@pytest.mark.parametrize(
    ("template", "says"), [("{{ 'word ' * 1000 }}", "past the prompt limit"), ("{% if %}", "not valid Jinja")]
)
def test_a_template_that_cannot_work_is_refused_in_the_plan(store, copy_of, recipe, template, says):
    source = copy_of(store.checkpoint("llava"))
    (source / "chat_template.jinja").write_text(template + (source / "chat_template.jinja").read_text())

    with pytest.raises(vlmconvert.UsageError, match=says):
        planned(recipe, source, "prompt: {max_prompt_len: 1024}")


@pytest.mark.slow
def test_thinking_sets_the_default_and_a_request_may_override_it(store, tmp_path):
    import openvino_genai

    overrides = everywhere("minicpmv", "fp16") | {"prompt.thinking": False}
    built = build_from(store.export("minicpmv"), tmp_path / "out", overrides, checks="static").directory

    def prompt(folder, **context):
        messages = [{"role": "user", "content": TEXT}]
        return openvino_genai.Tokenizer(folder).apply_chat_template(messages, True, extra_context=context)

    original = store.export("minicpmv")
    assert prompt(built) == prompt(original, enable_thinking=False) != prompt(original)
    assert prompt(built, enable_thinking=True) == prompt(original)


def test_thinking_needs_a_switch(store, recipe):
    assert "has no effect" in planned(recipe, store.checkpoint("llava"), "prompt: {thinking: false}")
    with pytest.raises(vlmconvert.RecipeError, match="no enable_thinking switch"):
        planned(recipe, store.checkpoint("llava"), "prompt: {thinking: true}")


@pytest.mark.slow
def test_init_and_the_plan_follow_a_maker_who_turns_thinking_off(store, recipe):
    assert "\n  thinking: false" in invoke("init", store.checkpoint("minicpmv")).output
    assert "turns thinking off" in planned(recipe, store.checkpoint("minicpmv"))


def test_a_lost_tokenizer_worker_is_no_pass_and_is_not_remembered(store, copy_of):
    folder = copy_of(store.build("llava"))
    edit_json(folder / "generation_config.json", eos_token_id=0)

    with losing("tokenizer_job:probe"), pytest.raises(vlmconvert.VlmconvertError, match="did not finish"):
        vlmconvert.validate(folder)

    assert "TOK007" in [finding.rule for finding in vlmconvert.validate(folder).errors]
