"""python -m tests.support.fine_tunes STORE FOLDER merged|built EXAMPLES

The property that every way to save a fine-tune ends in the trained model's logits, or in a refusal that names the
cause. `merged` stops at the checkpoint that the engines read, and `built` runs the OpenVINO directory.
"""

import collections
import json
import re
import sys
from pathlib import Path

import torch
import transformers
from hypothesis import HealthCheck, Phase, example, given, settings
from hypothesis import strategies as st

import vlmconvert
from tests.support.store import Store, everywhere
from tests.support.training import Way, inputs_for, train
from vlmconvert.convert.plan.planner import make_plan
from vlmconvert.convert.recipe.reading import load_recipe
from vlmconvert.convert.source.gathering import adapter_folder, gather, unmerged_folder
from vlmconvert.convert.weights.fetch import merge_request
from vlmconvert.convert.weights.merge_job import merge
from vlmconvert.core.progress import silent
from vlmconvert.evaluation import unmerged
from vlmconvert.runtime.load_options import EXACT

TOLERANCE = 2e-3
ATTENTION = ["q_proj", "v_proj"]
TABLES = ["embed_tokens", "lm_head"]
TARGETS = st.sampled_from(
    [
        {"target_modules": ATTENTION},
        {"target_modules": "all-linear"},
        {"target_modules": r".*language_model.*\.(o_proj|down_proj)"},
        {"target_modules": ATTENTION, "layers_to_transform": [1]},
        {"target_modules": ATTENTION, "exclude_modules": r".*\.0\..*"},
        {"target_modules": ["q_proj", "proj", "patch_embedding"]},
        {"target_modules": ["q_proj", "lm_head"]},
        {"target_modules": ["q_proj", "embed_tokens"]},
        {"target_modules": ["q_proj", *TABLES]},
        {"target_modules": ["q_proj", "embed_tokens"], "ensure_weight_tying": True},
        {"target_modules": ATTENTION, "modules_to_save": TABLES},
        {"target_modules": ATTENTION, "modules_to_save": ["lm_head"]},
        {"target_modules": ATTENTION, "modules_to_save": ["embed_tokens"]},
        {"target_modules": ATTENTION, "modules_to_save": ["embed_tokens"], "ensure_weight_tying": True},
        {"target_modules": ATTENTION, "modules_to_save": ["merger", "multi_modal_projector"]},
        {"target_modules": ATTENTION, "trainable_token_indices": list(range(60, 120))},
    ]
)
OPTIONS = st.sampled_from(
    [
        {},
        {"use_rslora": True},
        {"use_dora": True},
        {"bias": "all"},
        {"lora_bias": True},
        {"rank_pattern": {"q_proj": 2}, "alpha_pattern": {"layers.1.self_attn.q_proj": 20}},
        {"init_lora_weights": "gaussian"},
        {"init_lora_weights": "pissa"},
        {"init_lora_weights": "olora"},
        {"init_lora_weights": "pissa_niter_1"},
    ]
)
WAYS = st.builds(
    Way,
    family=st.sampled_from(["qwen2_5_vl", "llava", "gemma3", "idefics3"]),
    tied=st.booleans(),
    flags=st.none() | st.tuples(st.booleans(), st.booleans()),
    dtype=st.sampled_from(["float32", "bfloat16", "float16"]),
    norms_in_fp32=st.booleans(),
    sharded=st.booleans(),
    pickled=st.booleans(),
    adds_tokens=st.booleans(),
    lora=st.one_of(st.builds(dict.__or__, TARGETS, OPTIONS), st.builds(dict.__or__, TARGETS, OPTIONS), st.none()),
    trains_norms_beside=st.booleans(),
    older_names=st.booleans(),
)


def rightful_refusal(way):
    """The only causes for which a way may be refused."""
    lora = way.lora or {}
    targeted_tables = [table for table in TABLES if table in lora.get("target_modules", ())]
    causes = {
        "lacks the output layer": way.tied and way.flags == (False, False),
        "init_lora_weights: pissa_niter_1": lora.get("init_lora_weights") == "pissa_niter_1",
        "no bias to merge": lora.get("lora_bias"),
        # PEFT then saves the targeted table alone.
        "lacks the rows of the added tokens": way.adds_tokens and not way.tied and len(targeted_tables) == 1,
    }
    return "|".join(cause for cause, applies in causes.items() if applies) or "(?!)"


def logits_of(model, folder):
    return model(**inputs_for(transformers.AutoProcessor.from_pretrained(folder))).logits[0].float()


def load(folder):
    return transformers.AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32)


def merged_logits(recipe, overrides, folder):
    """Of our merge, and of the reference that the quality check holds it to."""
    plan = make_plan(load_recipe(recipe, overrides))
    source = folder / "work" / "source"
    source.parent.mkdir()
    gather(plan.source, source, plan.toolchain, silent)
    if plan.source.adapter:
        merge(merge_request(plan, source), lambda event: None)
        unmerged.attach(reference := load(unmerged_folder(source)), adapter_folder(source))
        yield logits_of(reference, source)
    yield logits_of(load(source), source)


def built_logits(recipe, overrides, folder):
    from optimum.intel import OVModelForVisualCausalLM

    built = vlmconvert.build(recipe, folder / "built", overrides=overrides, checks="static").directory
    yield logits_of(OVModelForVisualCausalLM.from_pretrained(built, ov_config={**EXACT, "CACHE_DIR": ""}), built)


def main(store, folder, depth, examples):
    transformers.logging.disable_progress_bar()
    outcomes = collections.Counter()

    @settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.explicit, Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(WAYS)
    @example(Way(flags=(True, True)))
    @example(Way(tied=True, flags=(True, False), dtype="bfloat16"))
    @example(Way(tied=True, adds_tokens=True, lora={"target_modules": ATTENTION, "modules_to_save": TABLES}))
    @example(Way(tied=True, dtype="bfloat16", older_names=True, lora={"target_modules": ["qkv", "q_proj", "lm_head"]}))
    @example(Way(tied=True, lora={"target_modules": TABLES, "init_lora_weights": "olora"}))
    def holds(way):
        try:
            _, expected = train(store.checkpoint(way.family), way, folder)
        except (ValueError, TypeError, RuntimeError, NotImplementedError) as error:
            outcomes[f"PEFT does not train it: {str(error)[:60]}"] += 1
            return
        recipe = folder / "recipe.json"
        recipe.write_text(json.dumps({"source": {"model": "./model", "adapter": way.lora and "./adapter"}}))
        route = built_logits if depth == "built" else merged_logits
        try:
            with torch.no_grad():
                results = list(route(recipe, everywhere(way.family, "fp32"), folder))
        except vlmconvert.UsageError as error:
            assert re.search(rightful_refusal(way), error.message), error
            outcomes["refused"] += 1
            return
        for logits in results:
            assert logits.shape == expected.shape
            assert (logits - expected).abs().max() < TOLERANCE * expected.abs().max()
        outcomes["equal"] += 1

    holds()
    print(json.dumps(outcomes))


if __name__ == "__main__":
    main(Store(Path(sys.argv[1]), Path(sys.argv[2])), Path(sys.argv[2]) / "way", sys.argv[3], int(sys.argv[4]))
