"""The language model as the NPU's compiler has put it out, which GenAI can load in place of compiling."""

from vlmconvert.core.hashes import sha256_of
from vlmconvert.families import Role
from vlmconvert.kinds import Npu
from vlmconvert.modeldir.directory import ModelDirectory
from vlmconvert.modeldir.files import STATIC_FOLDER
from vlmconvert.modeldir.model import Model


def blob_origin(model: Model) -> dict[str, object]:
    """What a blob holds for good, as its index records it. It has no weights, but their places in the .bin."""
    graph = model.directory.local(model.file_of(Role.LANGUAGE))
    lengths = {"max_prompt_len": model.target.max_prompt_len, "min_response_len": model.target.min_response_len}
    return {"graph_sha256": sha256_of(graph), **lengths}


def blob_file(platform: str) -> str:
    """`platform` is what the device gives as its DEVICE_ARCHITECTURE."""
    return f"{STATIC_FOLDER}/language_{platform}.blob"


def precompiled_for(directory: ModelDirectory) -> list[Npu]:
    return [npu for npu in Npu if blob_file(npu.platform) in directory.sizes]
