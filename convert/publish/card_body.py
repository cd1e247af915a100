"""The part of a model card that vlmconvert writes. Its figures come from the manifest, so a second run repeats it."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

import yaml

from vlmconvert.core.wording import byte_size, listed, printable
from vlmconvert.evaluation.agreement import Task
from vlmconvert.evaluation.paths import path_title
from vlmconvert.kinds import AUTO, Device, Runtime
from vlmconvert.modeldir.blobs import precompiled_for
from vlmconvert.modeldir.manifest import Manifest
from vlmconvert.modeldir.model import Model
from vlmconvert.modeldir.ovms import serve_command
from vlmconvert.modeldir.rotation import is_rotated
from vlmconvert.modeldir.support import oldest_genai
from vlmconvert.runtime.programs.writing import drives_static_graphs, python_program, request_program, static_program
from vlmconvert.runtime.questions import needs_static_graphs
from vlmconvert.validators.engine import rule_names
from vlmconvert.validators.report.text import compile_lines
from vlmconvert.validators.report.verdict import RUNTIME_TITLES

from ..plan.compression import METHODS
from .floors import unchecked_floors
from .gate import Verified
from .origin import Origin


def _text(value: object) -> str:
    """On one line, and neither Markdown nor HTML."""
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<!\w)_|_(?!\w)", r"\\\g<0>", " ".join(printable(str(value)).split()))


def _fenced(language: str, code: str) -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", code)), default=0))
    return f"{fence}{language}\n{code.rstrip()}\n{fence}"


def _runtime(model: Model) -> str:
    if model.target.genai:
        return "{} {}.{} or later".format(RUNTIME_TITLES[model.target.runtime], *oldest_genai(model))
    runtime = "OpenVINO itself" if drives_static_graphs(model) else RUNTIME_TITLES[Runtime.OPTIMUM]
    return f"{runtime}, in the releases that the code's first line names. Other releases were not tested"


def _without_advice(skipped: dict[str, Any]) -> str:
    """The advice is for the publisher. Earlier releases did not store it apart."""
    reason = str(skipped.get("reason"))
    return reason.removesuffix(f"; {skipped['advice']}") if "advice" in skipped else reason.partition("; ")[0]


def _path(path: dict[str, Any]) -> str:
    title = path_title(str(path.get("runtime")), str(path.get("path")))
    return f"{path.get('equal_tokens')} of {path.get('tokens')} tokens in {title}"


def _checks(verified: Verified) -> Iterator[str]:
    manifest = verified.manifest
    yield f"- {len(manifest.checks.get('passed') or ())} checks passed on exactly these files."
    for run in manifest.check_entries("runs"):
        backend = f" ({run['backend']})" if run.get("backend") else ""
        scenarios = listed(run.get("scenarios") or ())
        yield "- " + _text(f"Generated in {run.get('runtime')}{backend} on {run.get('device')}: {scenarios}.")
    if isinstance(proof := manifest.checks.get("proof"), dict) and isinstance(proof.get("answers"), dict):
        layers = f"{proof.get('layers')} of {proof.get('all_layers')} language layers"
        yield "- " + _text(f"Before compression, with {layers}, equal to transformers: {_path(proof['answers'])}.")
    for path in manifest.check_entries("paths"):
        yield "- " + _text(f"Equal to what the source's code would answer with these weights: {_path(path)}.")
    for line in compile_lines(manifest.check_entries("compiles")):
        yield "- " + _text(f"NPU {line}.")
    for finding in manifest.check_entries("findings"):
        yield "- " + _text(
            f"{str(finding.get('severity')).capitalize()} {finding.get('rule')}: {finding.get('message')}"
        )
    names = {code: f"{code} {name}" for code, name in rule_names().items()}
    reasons: dict[str, list[str]] = {}
    for skipped in manifest.check_entries("skipped"):
        if skipped.get("applies") and not (code := str(skipped.get("rule"))).startswith("QUAL"):
            reasons.setdefault(_without_advice(skipped), []).append(names.get(code, code))
    yield from ("- " + _text(f"Not checked ({listed(rules)}): {cause}.") for cause, rules in reasons.items())


def _limits(verified: Verified) -> Iterator[str]:
    target = verified.model.target
    if target.device not in verified.manifest.devices_run_on:
        yield f"- **Not run on a real {target.device.plugin}.**"
    if carried := verified.model.family.carried:
        yield "- " + _text(
            f"It is a {carried.model_type} model. config.json calls it {carried.carrier.label}, so that GenAI runs it. "
            "It takes no video, and optimum-intel and transformers cannot load it."
        )
    if is_rotated(verified.model.config):
        yield "- Its embeddings are rotated, so it cannot use a LoRA adapter at run time or another export's submodel."
    if npus := precompiled_for(verified.model.directory):
        yield f"- It is precompiled for {listed(npu.label for npu in npus)}. **No blob has been loaded on an NPU.**"
    if needs_static_graphs(verified.model) and not drives_static_graphs(verified.model):
        yield "- The code below runs it on the CPU. `vlmconvert run` runs its static graphs on the NPU."
    if target.runtime == Runtime.OVMS:
        yield "- **Not run in OpenVINO Model Server** itself."


def _quality(figures: Any) -> str:
    if not isinstance(figures, dict):
        return "Its answers were **not compared** with the source's."
    probes = f"{figures.get('samples')} {'built-in' if figures.get('built_in') else 'of the publisher’s own'} probes"
    sample = f"{figures.get('tokens')} tokens of {probes}"
    measures = [figures.get(key) for key in ("top1", "kl", "image_similarity")]
    paths = figures.get("paths")
    shipped = [_path(path) for path in paths if isinstance(path, dict)] if isinstance(paths, list) else []
    return "\n".join(
        [
            _text(f"Against {figures.get('reference')}, on the CPU, over {sample}:"),
            "",
            "| Top-1 agreement | Mean KL divergence | Cosine of image embeddings |",
            "|---|---|---|",
            f"| {' | '.join('not measured' if value is None else _text(value) for value in measures)} |",
            "",
            "The model was fed the source's answers. Agreement is the share of their tokens that it would have chosen "
            "too; a perfect copy has agreement 1, KL 0 and cosine 1. These are not benchmark scores.",
            *(
                ["", _text(f"As it ships, until an answer first parts from the source's: {listed(shipped)}.")]
                if shipped
                else []
            ),
            *(["", _text(figures["lower_resolution"])] if figures.get("lower_resolution") else []),
        ]
    )


def _task(figures: Any) -> Iterator[str]:
    """From a manifest that anyone may have edited."""
    with contextlib.suppress(TypeError, KeyError, ValueError):
        yield _text(
            f"On the publisher’s own task: {Task(**figures['task'])}. The times are medians after a warm-up.".replace(
                "`", ""
            )
        )


def _usage(model: Model, repo_id: str, branch: str) -> Iterator[str]:
    write = static_program if drives_static_graphs(model) else python_program
    if model.target.runtime == Runtime.OVMS:
        name = repo_id.partition("/")[2]
        lines = [f"hf download {repo_id} --revision {branch} --local-dir {name}", " ".join(serve_command(name, name))]
        yield _fenced("console", "\n".join(lines))
        yield _fenced("python", request_program(name, model))
        yield "Without a server, OpenVINO GenAI runs it:"
    yield _fenced("python", write(repo_id, model, branch))


def _link(hub_id: str) -> str:
    return f"[{_text(hub_id)}](https://huggingface.co/{hub_id})"


def _model(origin: Origin, model: Model) -> str:
    if origin.relation == "finetune":
        return f"A fine-tune of {_link(origin.base_model)}" if origin.base_model else _unnamed(model)
    if origin.source_model is None:
        return _unnamed(model)
    return f"A variant of {_link(origin.source_model)}" if origin.from_onnx else _link(origin.source_model)


def _unnamed(model: Model) -> str:
    return f"A {_text(model.family.title)} model"


def _ingredients(origin: Origin) -> Iterator[str]:
    if adapter := origin.adapter:
        if adapter.model:
            at = f" at commit `{adapter.commit[:12]}`" if adapter.commit else ""
            yield f"- The adapter {_link(adapter.model)}{at} is merged into the weights."
        else:
            known_by = f" The SHA-256 of its weights starts with `{adapter.sha256[:12]}`." if adapter.sha256 else ""
            yield f"- A local adapter is merged into the weights.{known_by}"
    for submodel in origin.from_onnx:
        yield f"- The {_text(submodel)} submodel comes from the publisher's own ONNX file."


def _place(runtime: object, device: object) -> str:
    if (runtime, device) == (Runtime.OPTIMUM, Device.NPU):  # optimum-intel cannot drive one
        return "the NPU, as static graphs"
    return _text(f"{RUNTIME_TITLES.get(str(runtime), runtime)} on the {str(device).upper()}")


def _purpose(verified: Verified) -> str:
    target = verified.model.target
    built_for = verified.manifest.built_for
    now = _place(target.runtime, target.device)
    first = _place(built_for.get("runtime"), built_for.get("device")) if built_for else now
    if first == now:
        return f"for {now}"
    settings = f"{RUNTIME_TITLES[target.runtime]} and the {target.device.plugin}"
    return f"built for {first}. Afterwards it got the load settings for {settings}, and kept its weights"


def _recipe(manifest: Manifest) -> list[str]:
    if not manifest.recipe.get("version"):
        return ["The directory was exported by another tool, and checked by vlmconvert."]
    return [
        _text(_rebuild_claim(manifest)),
        _fenced("console", _rebuild_command(manifest)),
        _fenced("yaml", yaml.safe_dump(manifest.recipe, sort_keys=False, default_flow_style=None, width=1000)),
    ]


def card_body(verified: Verified, origin: Origin, repo_id: str, branch: str) -> str:
    model = verified.model
    manifest = verified.manifest
    rows = (f"| {_text(name)} | {_text(form)} | {byte_size(size)} |" for name, form, size in model.submodel_table())
    facts = [*_ingredients(origin), f"- Runtime: {_text(_runtime(model))}.", *_limits(verified)]
    if verified.report.budget:
        facts.append(f"- Prompt tokens: {_text(verified.report.budget)}.")
    if model.directory.static_graph_files:
        facts.append("- `static/` holds graphs with fixed shapes.")
    figures = manifest.checks.get("quality")
    quality = [*_task(figures), _quality(figures)]
    if floors := unchecked_floors(manifest):
        quality.append(f"The recipe's quality floor ({_text(listed(floors))}) was **not checked** on these files.")
    blocks = [
        f"# {_text(repo_id.partition('/')[2])}",
        f"{_model(origin, model)} in OpenVINO's format, {_purpose(verified)}.",
        "\n".join(["| Submodel | Weights | Size |", "|---|---|---|", *rows]),
        "\n".join(facts),
        *("## Use", *_usage(model, repo_id, branch)),
        *("## Quality", *quality),
        *("## What was checked", "\n".join(_checks(verified))),
        "`vlmconvert.json` has the SHA-256 of each file, and `vlmconvert validate` checks the files against it.",
        *("## Recipe", *_recipe(manifest)),
    ]
    return "\n\n".join(blocks)


def _rebuild_claim(manifest: Manifest) -> str:
    """The sentences that lead to the command."""
    limits = []
    if manifest.changed:
        changed = listed(manifest.changed, most=6)
        limits.append(f"After the build, {changed} changed, so the recipe may not give exactly these files.")
    if manifest.local_keys:
        limits.append(f"The build read local files ({listed(manifest.local_keys)}), which are not published.")
    if _may_calibrate(manifest):
        limits.append("Calibration can give slightly different weights on another processor.")
    if limits:
        return " ".join([*limits, "This command runs the recipe:"])
    return "This command builds it again, with the library versions that the manifest lists:"


def _rebuild_command(manifest: Manifest) -> str:
    words = ["vlmconvert build vlmconvert.json -o rebuilt", *(f"--set {key}=PATH" for key in manifest.local_keys)]
    if unchecked_floors(manifest) and not any(part.get("weights") == AUTO for part in _submodels(manifest)):
        words.append("--checks run")  # the floor might fail the build
    return " ".join(words)


def _submodels(manifest: Manifest) -> list[dict[str, object]]:
    section = manifest.recipe.get("submodels")
    return [part for part in section.values() if isinstance(part, dict)] if isinstance(section, dict) else []


def _may_calibrate(manifest: Manifest) -> bool:
    settings = (*METHODS, "layerwise", "sensitivity", "activations")
    return any(part.get("weights") == AUTO or any(map(part.get, settings)) for part in _submodels(manifest))
