"""The graph that OVMS serves a directory by. OVMS itself is not run: GenAI's scheduler is, with the graph's options."""

import json

import numpy as np
import pytest

import vlmconvert
from tests.support.commands import invoke
from tests.support.files import edit_json
from tests.support.store import build_from
from vlmconvert.kinds import Device, Runtime
from vlmconvert.modeldir import ovms
from vlmconvert.modeldir.directory import open_directory
from vlmconvert.modeldir.model import model_for
from vlmconvert.modeldir.ovms_options import parsers_for, server_options
from vlmconvert.modeldir.target import Target

SCHEDULER_OPTIONS = ("max_num_seqs", "max_num_batched_tokens", "dynamic_split_fuse", "cache_size")
BLOCK_TOKENS = 32
"""In a block of the CPU's paged cache."""
# With the habits of OVMS's two writers: comments, colons, commas, both quotes, and spaces in the type's name.
AS_OVMS_WRITES = """# OVMS_GRAPH_QUEUE_MAX_SIZE: AUTO
input_stream: "HTTP_REQUEST_PAYLOAD:input" output_stream: "HTTP_RESPONSE_PAYLOAD:output"
node: {
  name: "reader" calculator: "HttpLLMCalculator"
  input_stream: ["LOOPBACK:loopback", "HTTP_REQUEST_PAYLOAD:input"]
  output_stream: ["LOOPBACK:loopback", "HTTP_RESPONSE_PAYLOAD:output"]
  input_side_packet: ["LLM_NODE_RESOURCES:llm", "LLM_NODE_EXECUTION_CONTEXTS:llm_ctx"]
  input_stream_info: { tag_index: 'LOOPBACK:0', back_edge: true }
  node_options: { [type.googleapis.com / mediapipe.LLMCalculatorOptions]: {
    max_num_seqs:256, device: "NPU", models_path: "./",  # a comment
    plugin_config: '{"MAX_PROMPT_LEN":1024,"CACHE_DIR":"/c","DEVICE_PROPERTIES":{"NPU":{"NPUW_FOLD":true}}}',
    enable_prefix_caching: True, tool_parser: "hermes3", } }
}"""


def options_in(folder):
    return ovms.read_graph((folder / "graph.pbtxt").read_text()).options


def pipeline_for(folder, options, **changes):
    import openvino_genai as genai

    scheduler = genai.SchedulerConfig()
    stated = {name: getattr(options, name) for name in (*SCHEDULER_OPTIONS, "enable_prefix_caching")}
    for name, value in (stated | changes).items():
        setattr(scheduler, name, value)
    return genai.ContinuousBatchingPipeline(folder, scheduler, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})


def serve(pipeline, requests, **length):
    """Return the most requests in one step, the cache's bytes, and the answers."""
    import openvino
    import openvino_genai as genai

    config = genai.GenerationConfig(ignore_eos=True, **(length or {"max_new_tokens": 8}))
    images = (openvino.Tensor(np.full((1, 448, 448, 3), number % 3 * 100, np.uint8)) for number in range(requests))
    handles = [pipeline.add_request(n, "What is it?", [image], config) for n, image in enumerate(images)]
    most = 0
    while pipeline.has_non_finished_requests():
        pipeline.step()
        most = max(most, pipeline.get_metrics().scheduled_requests)
    answers = [handle.read_all()[0].generated_ids for handle in handles]
    return most, pipeline.get_metrics().kv_cache_size_in_bytes, answers


def test_an_ovms_build_writes_its_graph_and_prints_a_command_for_loopback(store, recipe, tmp_path):
    text = "target: {device: npu, runtime: ovms}\nprompt: {max_prompt_len: 512}"
    folder = tmp_path / "my model"

    result = invoke("build", recipe(store.export("llava"), text), "-o", folder, "--checks", "static")

    assert f"ovms --model_path '{folder}' --model_name 'my model' --rest_bind_address 127.0.0.1" in result.stdout
    options = options_in(folder)
    assert (options.models_path, options.device) == ("./", "NPU")
    lengths = {"DEVICE_PROPERTIES": {"NPU": {"MAX_PROMPT_LEN": 512, "MIN_RESPONSE_LEN": 128}}}
    assert json.loads(options.plugin_config) == lengths
    assert json.loads((folder / "runtime_properties.json").read_text())["properties"] == lengths
    assert "SET004" in vlmconvert.validate(folder).passed


@pytest.mark.slow
def test_the_concurrency_bounds_requests_and_cache_and_changes_no_answer(store, tmp_path):
    target = {"target.runtime": "ovms", "target.concurrency": 2}
    folder = build_from(store.export("qwen2_5_vl"), tmp_path / "out", target, checks="static").directory
    only_the_number = ovms.read_graph(ovms.graph_text({"max_num_seqs": 2})).options

    most, cache, answers = serve(pipeline_for(folder, options_in(folder)), requests=6)
    most_otherwise, _, answers_otherwise = serve(pipeline_for(folder, only_the_number), requests=6)

    assert most == 2
    assert 0.99 * 2**30 < cache <= 2**30  # in whole blocks
    assert most_otherwise > 2
    assert answers == answers_otherwise
    assert answers[0] != answers[1]  # the prefix cache tells the images apart
    assert "SET004" in vlmconvert.validate(folder).passed


@pytest.fixture
def served_with_context(store, copy_of, tmp_path):
    """LLaVA states its context length only in the section for the language model."""

    def build(context, overrides=None):
        source = copy_of(store.export("llava"))
        edit_json(source / "config.json", text_config__max_position_embeddings=context)
        overrides = {"target.runtime": "ovms", **(overrides or {})}
        return build_from(source, tmp_path / "out", overrides, checks="static").directory

    return build


@pytest.mark.slow
def test_by_default_requests_wait_and_the_fixed_cache_holds_the_whole_context(served_with_context):
    context = 5_000_000
    folder = served_with_context(context)
    options = options_in(folder)
    pipeline = pipeline_for(folder, options)

    most, cache, _ = serve(pipeline, requests=9)
    serve(pipeline, requests=1, max_length=2 * BLOCK_TOKENS)
    held_tokens = 2 * BLOCK_TOKENS / (pipeline.get_metrics().cache_usage / 100)

    assert most == 4
    assert 2.99 * 2**30 < cache <= 3 * 2**30
    assert held_tokens > context
    assert not options.HasField("max_tokens_limit")
    assert vlmconvert.validate(folder, select=["MEM"]).memory.total > cache


@pytest.mark.slow
def test_endless_answers_end_at_the_context_and_none_is_cut_for_another(served_with_context):
    folder = served_with_context(8 * BLOCK_TOKENS)
    as_ovms_reads = json.loads((folder / "config.json").read_text())["max_position_embeddings"]
    # cache_size counts in GiB, which this model cannot fill. These blocks hold the context once.
    tight = pipeline_for(folder, options_in(folder), num_kv_blocks=8)
    roomy = pipeline_for(folder, options_in(folder))

    answers = serve(tight, requests=6, max_length=as_ovms_reads)[2]
    (alone,) = serve(roomy, requests=1, max_length=as_ovms_reads)[2]

    assert as_ovms_reads == 8 * BLOCK_TOKENS
    assert list(map(len, answers)) == [len(alone)] * 6
    assert len(alone) > 6 * BLOCK_TOKENS


@pytest.mark.slow
@pytest.mark.parametrize(("memory", "cache_size"), [({}, 0), ({"target.memory": "64GB"}, 20)])
def test_a_cache_that_the_server_may_not_get_is_not_fixed_and_not_made_smaller(served_with_context, memory, cache_size):
    options = options_in(served_with_context(40_000_000, memory))

    assert (options.cache_size, options.max_num_seqs) == (cache_size, 4)


@pytest.mark.slow
@pytest.mark.parametrize(("family", "caches_prefixes"), [("llava", True), ("gemma3", False), ("qwen3_5", False)])
def test_the_scheduler_follows_the_familys_attention(store, family, caches_prefixes):
    model = model_for(open_directory(store.export(family)), runtime="ovms")

    options = ovms.read_graph(ovms.graph_text(server_options(model))).options
    most, _, answers = serve(pipeline_for(store.export(family), options), requests=6)

    assert (options.cache_size, most, list(map(len, answers))) == (1, 4, [8] * 6)
    assert options.enable_prefix_caching == caches_prefixes
    assert not options.dynamic_split_fuse
    assert options.max_num_batched_tokens > 1e6


@pytest.mark.parametrize(
    ("template", "version", "parsers"),
    [
        ("{{ messages }}", None, []),
        ("<tool_call></tool_call>", None, ["hermes3"]),
        ("<tool_call></tool_call><think>", None, ["hermes3", "qwen3"]),
        ("<tool_call><function=f><parameter=p></parameter></tool_call><think>", None, ["qwen3coder", "qwen3"]),
        ("<|tool_call>call:", None, ["gemma4", "gemma4"]),
        ("<|tool_call>call:", "2026.1", []),
    ],
)
def test_the_parsers_follow_the_template(template, version, parsers):
    assert list(parsers_for(template, Target(Device.CPU, Runtime.OVMS, version)).values()) == parsers


@pytest.fixture
def pulled(store, copy_of):
    folder = copy_of(store.export("llava"))
    (folder / "graph.pbtxt").write_text(AS_OVMS_WRITES)
    return folder


def test_a_graph_as_ovms_writes_it_has_no_finding(pulled):
    report = vlmconvert.validate(pulled, runtime="ovms", device="npu", select=["SET"])

    assert report.findings == ()
    assert {"SET003", "SET004"} <= set(report.passed)


def test_fix_moves_a_graph_to_the_stated_device_and_keeps_its_other_options(pulled, tmp_path):
    moved = invoke("fix", pulled, "-o", tmp_path / "gpu", "--device", "gpu.1", "--runtime", "ovms")
    invoke("fix", pulled, "-o", tmp_path / "unstated")

    options = options_in(tmp_path / "gpu")
    assert "Set the device in graph.pbtxt to GPU.1." in moved.stdout
    assert (options.device, options.tool_parser) == ("GPU.1", "hermes3")
    assert json.loads(options.plugin_config) == {"KV_CACHE_PRECISION": "f16", "CACHE_DIR": "/c"}
    assert (tmp_path / "gpu" / "graph.pbtxt").read_text().startswith("# OVMS_GRAPH_QUEUE_MAX_SIZE: AUTO\n")
    assert (tmp_path / "unstated" / "graph.pbtxt").read_text() == AS_OVMS_WRITES


def test_a_build_does_not_inherit_its_sources_graph(pulled, tmp_path):
    folder = build_from(pulled, tmp_path / "out", {"target.runtime": "ovms"}, checks="static").directory

    assert options_in(folder).device == "CPU"


@pytest.mark.parametrize(("version", "is_missed"), [("2026.2", True), ("2026.3", False)])
def test_a_missing_graph_matters_only_to_a_server_that_cannot_infer_one(store, version, is_missed):
    report = vlmconvert.validate(store.export("llava"), runtime="ovms", runtime_version=version, select=["SET004"])

    assert bool(report.findings) == is_missed
