"""A plan as `--dry-run` prints it."""

from pathlib import Path

from vlmconvert.core.wording import byte_size, counted, duration, listed, printable, table
from vlmconvert.kinds import AUTO
from vlmconvert.runtime.compiler.choosing import compiler_for

from .model import Plan


def _weights(count: int) -> str:
    return f"{count / 1e9:.2f} B" if count >= 1e9 else f"{count / 1e6:.1f} M"


def describe_layerwise(plan: Plan) -> str:
    cost = plan.needs.layerwise
    assert cost and plan.fit_samples
    return (
        f"about {duration(cost.seconds)} on this CPU and {byte_size(cost.memory)} of memory, "
        f"for {counted(plan.fit_samples.count, 'sample')}; "
        "`--set submodels.language.layerwise=false` uses plain rounding instead"
    )


def describe(plan: Plan, destination: Path) -> str:
    source = plan.source
    needs = plan.needs
    target = plan.target
    commit = f" at {source.model.commit[:12]}" if source.model.commit else ""
    fetched = f", with {listed(plan.toolchain.pins, most=3)} from the cache" if plan.toolchain.pins else ""
    generating = f"; {byte_size(needs.generating)} to generate for {target.images} x {target.typical_image}"
    comparing = f"; {byte_size(needs.comparing)} to compare with the source" if needs.comparing else ""
    facts = [
        ("source", f"{source.model.name}{commit}"),
        *([("adapter", str(source.adapter))] if source.adapter else []),
        ("family", f"{source.model_type} ({source.family.title})"),
        ("target", f"{target.runtime} {target.runtime_version or ''}".strip() + f" on {target.device_name}"),
        ("export", f"{plan.engine} engine, transformers {plan.toolchain.transformers}{fetched}"),
        *([("passes", listed(chosen.name for chosen in plan.passes))] if plan.passes else []),
        ("checks", plan.checks),
        *(("compile", f"for {npu.label}, with {compiler_for(npu)}") for npu in target.npus),
        *([("prompt tokens", plan.budget)] if plan.budget else []),
        ("download", byte_size(needs.download)),
        ("output", f"about {byte_size(sum(needs.output.values()))} in {destination}"),
        ("disk", f"about {byte_size(needs.temporary_disk)} more while building"),
        ("memory", f"about {byte_size(needs.memory)} to convert{generating}{comparing}"),
        *([("layerwise", describe_layerwise(plan))] if needs.layerwise else []),
    ]
    rows = [("submodel", "weights", "format", "size", "group sizes that fit")]
    for part in plan.submodels:
        name = part.submodel.name
        fitting = ", ".join(map(str, (*part.group_sizes, -1)))
        extras = (", from ONNX" if part.onnx else "") + (", static" if part.static else "")
        setting = AUTO if part.ladder else part.compression
        rows.append((name, _weights(part.weight_count), f"{setting}{extras}", byte_size(needs.output[name]), fitting))
    notes = [f"auto tries for {p.submodel.name}: {'; '.join(map(str, p.ladder))}" for p in plan.submodels if p.ladder]
    notes += [f"note: {note}" for note in plan.notes]
    return printable("\n".join([*table(facts), "", *table(rows), *([""] if notes else []), *notes]))
