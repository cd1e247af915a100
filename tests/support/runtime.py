"""What a real runtime does with a directory, with no validator in between."""

from dataclasses import asdict, replace

from tests.support.store import python
from vlmconvert.core.toolchains import Toolchain, choose_toolchain, provide
from vlmconvert.core.worker_failure import WorkerFailure
from vlmconvert.core.workers import run_worker
from vlmconvert.families import Size, family_of
from vlmconvert.kinds import Backend, Device
from vlmconvert.modeldir.directory import open_directory
from vlmconvert.modeldir.model import model_for
from vlmconvert.modeldir.prompts import Prompter
from vlmconvert.modeldir.properties import merged
from vlmconvert.runtime.generation_jobs import Answered, GenerationRequest, generate
from vlmconvert.runtime.load_options import IN_F32, NPU_ON_CPU, graph_load
from vlmconvert.runtime.scenarios import ONE_IMAGE
from vlmconvert.runtime.sessions import Load

NPU = {"DEVICE_PROPERTIES": {"NPU": NPU_ON_CPU}}
OLD_RUNTIME = Toolchain(
    "runtime", ("openvino==2025.4.1", "openvino-genai==2025.4.1.0", "openvino-tokenizers==2025.4.1.0")
)


def plain_answer(toolchain, folder):
    """GenAI's release and the number of tokens that it generates, by calls that older releases have too."""
    code = (
        "import sys, numpy, openvino, openvino_genai as genai\n"
        "image = openvino.Tensor(numpy.zeros((56, 56, 3), 'uint8'))\n"
        "result = genai.VLMPipeline(sys.argv[1], 'CPU').generate('?', images=[image], max_new_tokens=3)\n"
        "print(genai.__version__[:6], result.perf_metrics.get_num_generated_tokens())"
    )
    return python(toolchain, "-c", code, folder).split()


def observe(
    folder, family, *, runtime="genai", device="cpu", backend="", size=(448, 448), tokens=12, scenario=None, **more
):
    """The answer to one question about an image, or the text of the failure."""
    facts, answers = family_of(family), []
    backend = "PA" if runtime == "ovms" else backend
    properties = merged(NPU if device == "npu" else more.get("precision", IN_F32), more.get("extra", {}))
    load = Load(folder, Prompter(facts, runtime != "optimum"), Device(device), Backend(backend), properties)
    load = more.get("load", load)
    try:
        run_worker(
            generate,
            GenerationRequest(load, (scenario or ONE_IMAGE,), Size(*size), tokens),
            on_event=lambda event: answers.extend([asdict(event.answer)] if isinstance(event, Answered) else []),
            packages=more.get("packages") or (provide(choose_toolchain(facts)) if runtime == "optimum" else None),
            silence_limit=more.get("patience", 300),
        )
    except WorkerFailure as failure:
        return str(failure)
    return {key: value for key, value in answers[0].items() if key != "timing"}


def observe_static(folder, family, *, like=None, **how):
    """Through the static graphs of `folder`. `like` is an undamaged directory to take the setup from."""
    load = graph_load(model_for(open_directory(like or folder)), static=True)
    settings = model_for(open_directory(folder)).settings
    return observe(
        folder, family, load=replace(load, folder=folder, graphs=replace(load.graphs, settings=settings)), **how
    )
