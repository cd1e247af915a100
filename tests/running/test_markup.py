"""Special tokens inside an answer are kept, and those that frame a conversation are not."""

import json

import openvino
import openvino_genai
import openvino_tokenizers
import pytest
import sentencepiece
import transformers
from PIL import Image

import vlmconvert
from tests.checkpoints.common import TRAINING_TEXT
from tests.support.commands import invoke
from tests.support.scripted import saying, write_scripted
from tests.support.store import build_from, everywhere, python, toolchain_of
from vlmconvert.convert.output.detokenizer import drop_only
from vlmconvert.families import family_of
from vlmconvert.modeldir.prompts import Prompter
from vlmconvert.runtime.codecs import TransformersCodec
from vlmconvert.runtime.markup import framing_ids

MARKUP = ["<|box_start|>", "<|box_end|>"]
SCRIPT = saying(MARKUP[0], "4", "<pad>", "2", MARKUP[1])
ANSWER = "<|box_start|>42<|box_end|>"
OTHER_WAYS = (["--static"], ["--runtime", "optimum"])


@pytest.fixture
def source(store):
    llava = store.checkpoint("llava")
    return store.once("boxes", lambda to: write_scripted(llava, to, SCRIPT, MARKUP), script=repr(SCRIPT))


@pytest.fixture
def built(store, source):
    settings = everywhere("llava", "fp16") | everywhere("llava", True, "static")
    return store.once("boxes-built", lambda to: build_from(source, to, settings), script=repr(SCRIPT))


@pytest.fixture
def dropping(built, source, copy_of):
    """With the detokenizer as optimum-cli converts it."""
    folder = copy_of(built)
    (folder / "vlmconvert.json").unlink()
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    _, detokenizer = openvino_tokenizers.convert_tokenizer(tokenizer, with_detokenizer=True)
    openvino.save_model(detokenizer, folder / "openvino_detokenizer.xml")
    return folder


def in_a_users_program(folder):
    return openvino_genai.VLMPipeline(folder, "CPU").generate("Where?", max_new_tokens=9).texts[0]


@pytest.mark.slow
def test_genai_keeps_the_markup_by_itself(built):
    assert in_a_users_program(built) == ANSWER
    assert vlmconvert.validate(built).findings == ()


@pytest.mark.slow
@pytest.mark.parametrize("way", [[], ["--static"], ["--runtime", "optimum"]])
def test_run_streams_it(built, way):
    assert invoke("run", built, "--prompt", "Where?", *way).stdout == f"{ANSWER}\n"


@pytest.mark.slow
@pytest.mark.parametrize("way", [[], *OTHER_WAYS])
def test_the_printed_programs_keep_it(built, way, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.new("RGB", (56, 56)).save("photo.jpg")

    assert python(toolchain_of("llava"), "-c", invoke("usage", built, *way).stdout) == f"{ANSWER}\n"


@pytest.mark.slow
def test_the_source_does_not_stop_at_it(built, source, tmp_path):
    (tmp_path / "boxes.jsonl").write_text(json.dumps({"prompt": "Where?", "answer": [ANSWER]}))

    evaluation = vlmconvert.evaluate(built, tmp_path / "boxes.jsonl", against=source, max_new_tokens=6)

    assert [(row.answers[0].answer, row.answers[0].finished, row.score) for row in evaluation.rows] == [
        (ANSWER, True, 1)
    ] * 2


@pytest.mark.slow
def test_the_quality_check_compares_the_whole_answer(built, source, tmp_path):
    (tmp_path / "boxes.csv").write_text("prompt\nWhere?\n")

    (probe,) = vlmconvert.validate(built, against=source, probes=tmp_path / "boxes.csv").quality.probes

    assert (probe.source_answer, probe.answer, probe.tokens) == (ANSWER, ANSWER, 6)


@pytest.mark.slow
def test_a_detokenizer_that_drops_it_is_found_and_fixed(dropping, tmp_path):
    (finding,) = vlmconvert.validate(dropping).findings

    assert (finding.rule, finding.repair) == ("TOK011", "convert-tokenizer")
    assert "<|box_start|> and <|box_end|>" in finding.message
    assert in_a_users_program(dropping) == "42"
    assert invoke("run", dropping, "--prompt", "Where?").stdout == f"{ANSWER}\n"
    assert "This program loses markup" in invoke("usage", dropping).stderr
    assert invoke("fix", dropping, "-o", tmp_path / "fixed").exit_code == 0
    assert in_a_users_program(tmp_path / "fixed") == ANSWER


@pytest.mark.parametrize(
    "template",
    [
        "{% for m in messages %}{{ '<|' + m.role + '|>' + m.content }}<|end|>{% endfor %}",
        "{% if messages[0].role != 'system' %}Mark it with <box>.{% endif %}"
        "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}<|end|>{% endfor %}",
        "{% for m in messages %}{{ raise_exception('no') if m.role == 'system' }}<|{{ m.role }}|><|end|>{% endfor %}",
    ],
    ids=["joined tokens", "markup in its own system message", "no system message"],
)
def test_the_frame_is_what_the_template_writes_and_the_settings_name(store, tmp_path, template):
    tokenizer = transformers.AutoTokenizer.from_pretrained(store.checkpoint("llava"))
    tokenizer.add_tokens(["<|user|>", "<|assistant|>", "<|end|>", "<stop>", "<video>", "<box>"], special_tokens=True)
    tokenizer.save_pretrained(tmp_path)
    id_of = tokenizer.convert_tokens_to_ids
    (tmp_path / "generation_config.json").write_text(json.dumps({"eos_token_id": id_of(["<stop>", "a"])}))
    (tmp_path / "config.json").write_text(json.dumps({"video_token_id": id_of("<video>")}))

    frame = framing_ids(TransformersCodec(tokenizer, template), Prompter(family_of("llava"), genai=True), tmp_path)

    assert frame == set(tokenizer.added_tokens_decoder) - {id_of("<box>")}


def test_a_sentencepiece_detokenizer_keeps_it_too(tmp_path):
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([TRAINING_TEXT]), model_prefix=tmp_path / "pieces", vocab_size=50, minloglevel=2
    )
    tokenizer = transformers.LlamaTokenizer(str(tmp_path / "pieces.model"), additional_special_tokens=["<box>"])
    _, detokenizer = openvino_tokenizers.convert_tokenizer(tokenizer, with_detokenizer=True)
    ids = [tokenizer.convert_tokens_to_ids(["<s>", "<box>", "a", "</s>"])]
    before = openvino.compile_model(detokenizer, "CPU")(ids)[0].tolist()

    drop_only(detokenizer, frozenset([tokenizer.bos_token_id, tokenizer.eos_token_id]))

    assert (before, openvino.compile_model(detokenizer, "CPU")(ids)[0].tolist()) == (["a"], ["<box>a"])
