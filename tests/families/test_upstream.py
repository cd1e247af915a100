"""What we assume of the installed optimum-intel and OpenVINO."""

import inspect

import pytest
from packaging.version import Version

from vlmconvert.core import upstream
from vlmconvert.families import all_families


def export_config(model_type):
    import optimum.exporters.openvino.model_configs  # noqa: F401  # registers the configs
    from optimum.exporters.tasks import TasksManager

    return TasksManager._SUPPORTED_MODEL_TYPE[model_type]["openvino"]["image-text-to-text"].func


def test_we_know_every_family_that_optimum_intel_exports():
    assert sorted(upstream.exportable_model_types()) == sorted(all_families())


@pytest.mark.parametrize("family", all_families().values(), ids=all_families())
def test_windows_and_submodels_are_optimum_intels_own(family):
    config, window = export_config(family.model_type), family.transformers
    highest = getattr(config, "MAX_TRANSFORMERS_VERSION", None)
    parts = {str(getattr(behavior, "value", behavior)) for behavior in config.SUPPORTED_BEHAVIORS}

    assert Version(window.lowest) == Version(str(config.MIN_TRANSFORMERS_VERSION))
    assert window.highest == highest
    assert window.allows(window.pin)
    assert {submodel.stem or submodel.name for submodel in family.submodels} - {"mtp"} == parts - {"mtp"}


def test_the_trace_check_is_still_decided_where_we_switch_it_off():
    from optimum.exporters.openvino import convert

    assert "allow_skip_tracing_check(" in inspect.getsource(convert.export_pytorch)


def test_model_loading_can_still_be_intercepted(store):
    import transformers

    with upstream.model_loading_through(lambda original, model_class, *_, **__: model_class):
        loaded = transformers.AutoModelForImageTextToText.from_pretrained(store.checkpoint("llava"))

    assert loaded is transformers.LlavaForConditionalGeneration


def test_the_names_that_streaming_replaces_are_still_called():
    from nncf.common.graph.graph_matching import find_subgraphs_matching_pattern
    from nncf.quantization.algorithms.weight_compression.mixed_precision import DataFreeCriterion
    from nncf.quantization.algorithms.weight_compression.openvino_backend import OVWeightCompressionAlgoBackend
    from optimum.exporters.openvino import convert, main_export, model_patcher
    from optimum.exporters.openvino.input_generators import DummyQwen2VLVisionEmbedInputGenerator

    assert "save_model(model, path, compress_to_fp16)" in inspect.getsource(convert._save_model)
    assert "export(\n                model=submodel," in inspect.getsource(convert.export_models)
    assert "save_preprocessors(preprocessors, model.config" in inspect.getsource(convert.export_from_model)
    assert "= load_preprocessors(" in inspect.getsource(main_export)
    assert "_apply_model_size_based_quantization(" in inspect.getsource(main_export)
    for head in (model_patcher.Qwen3_5MTPModule, model_patcher.Qwen3_5MoeMTPModule):
        assert "_load_mtp_weights(mtp_module, model)" in inspect.getsource(head.from_pretrained_model)
    assert "= compress_weight(" in inspect.getsource(OVWeightCompressionAlgoBackend._create_compression_subgraph)
    assert "= create_ov_codebook_subgraph(" in inspect.getsource(OVWeightCompressionAlgoBackend)
    assert "ism.MultiDiGraphMatcher(" in inspect.getsource(find_subgraphs_matching_pattern)
    assert "= get_integer_quantization_error(" in inspect.getsource(DataFreeCriterion)
    assert "self.height // self.patch_size" in inspect.getsource(DummyQwen2VLVisionEmbedInputGenerator.generate)


@pytest.mark.filterwarnings("ignore:(?s).*Overriding a previously registered kernel")
def test_attention_still_runs_through_the_kernel_that_a_trace_replaces():
    import torch

    ones = torch.ones(1, 2, 3, 8)
    with upstream.attention_without_arithmetic():
        skipped = torch.nn.functional.scaled_dot_product_attention(ones, ones, ones)

    assert not skipped.any()
    assert torch.nn.functional.scaled_dot_product_attention(ones, ones, ones).allclose(ones)


def test_the_calls_that_a_comparison_taps_are_still_made():
    from optimum.intel.openvino import modeling_visual_language as modeling

    assert "self.prepare_inputs(" in inspect.getsource(modeling.OVModelWithEmbedForCausalLM.forward)
    assert "self.request(inputs)" in inspect.getsource(modeling.OVVisionEmbedding.forward)
