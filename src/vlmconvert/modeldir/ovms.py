"""graph.pbtxt, by which OpenVINO Model Server serves a directory."""

import json
import re
from collections.abc import Iterator
from typing import Any

from vlmconvert.families import Family, Role
from vlmconvert.kinds import Device
from vlmconvert.modeldir.properties import recommended_properties
from vlmconvert.modeldir.target import Target

TextProto = dict[str, list[Any]]
"""Protocol buffers' text format: any field may repeat."""

CALCULATOR = "HttpLLMCalculator"
OPTIONS_TYPE = "[type.googleapis.com/mediapipe.LLMCalculatorOptions]"
REQUEST = "HTTP_REQUEST_PAYLOAD"
RESPONSE = "HTTP_RESPONSE_PAYLOAD"
LOOPBACK = "LOOPBACK"
PORT = 8000
_LONGEST_BATCH = 8192
_TOKEN = re.compile(r"""\s+|#.*|("(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|\[[\w\s./]+\]|[\w.+-]+|[{}:,;\[\]])|(.)""")


def graph_text(target: Target, family: Family | None) -> str:
    options: TextProto = {
        "models_path": ["./"],
        "device": [target.device.plugin],
        "plugin_config": [json.dumps(recommended_properties(target))],
    }
    if target.concurrency and target.device != Device.NPU:
        options["max_num_seqs"] = [target.concurrency]
    ports = family.submodel(Role.LANGUAGE).inputs if family else None
    if target.device != Device.NPU and any(port.needs_whole_prompt for port in ports or ()):
        # OVMS would feed a prompt 256 tokens at a time.
        options["max_num_batched_tokens"] = [target.max_prompt_len or _LONGEST_BATCH]
    back_edge = {"tag_index": [f"{LOOPBACK}:0"]}
    streams: TextProto = {"input_stream": [f"{REQUEST}:input"], "output_stream": [f"{RESPONSE}:output"]}
    node: TextProto = {
        "name": ["LLMExecutor"],
        "calculator": [CALCULATOR],
        **{direction: [f"{LOOPBACK}:loopback", *names] for direction, names in streams.items()},
        "input_side_packet": ["LLM_NODE_RESOURCES:llm"],
        "input_stream_info": [{**back_edge, "back_edge": [True]}],
        "node_options": [{OPTIONS_TYPE: [options]}],
        "input_stream_handler": [
            {
                "input_stream_handler": ["SyncSetInputStreamHandler"],
                "options": [{"[mediapipe.SyncSetInputStreamHandlerOptions.ext]": [{"sync_set": [back_edge]}]}],
            }
        ],
    }
    return "".join(f"{line}\n" for line in _lines({**streams, "node": [node]}))


def _lines(message: TextProto) -> Iterator[str]:
    for name, value in ((name, value) for name, values in message.items() for value in values):
        if isinstance(value, dict):
            yield from (f"{name} {{", *(f"  {line}" for line in _lines(value)), "}")
        else:
            yield f"{name}: {json.dumps(value)}"


def serve_command(folder: str, name: str) -> list[str]:
    return ["ovms", "--model_path", folder, "--model_name", name, "--rest_port", str(PORT)]


def parse_message(text: str) -> TextProto:
    """Scalars come back as text. Raises ValueError."""
    stack: list[TextProto] = [{}]
    name = None
    in_list = False
    for match in _TOKEN.finditer(text):
        token = match[1]
        if (
            match[2]
            or (token == "}" and (name or len(stack) == 1))
            or (token in ("{", "[") and not name)
            or len(stack) > 16
        ):
            raise ValueError(f"has an unexpected {match[0]!r} in line {text.count(chr(10), 0, match.start()) + 1}")
        if token in (None, ":", ",", ";"):
            continue
        if token == "[":
            in_list = True
        elif token == "]":
            name = None
            in_list = False
        elif token == "}":
            stack.pop()
        elif name is None:
            name = "".join(token.split())
        else:
            value: Any = {} if token == "{" else _unquoted(token)
            stack[-1].setdefault(name, []).append(value)
            if token == "{":
                stack.append(value)
            if token == "{" or not in_list:
                name = None
    if len(stack) > 1 or name:
        raise ValueError("ends before its braces are closed")
    return stack[0]


def _unquoted(token: str) -> str:
    return re.sub(r"\\(.)", r"\1", token[1:-1]) if token[0] in "\"'" else token


def sections(message: TextProto, *path: str) -> list[TextProto]:
    found = [message]
    for name in path:
        found = [value for parent in found for value in parent.get(name, []) if isinstance(value, dict)]
    return found


def scalar(message: TextProto, name: str) -> str | None:
    return next((value for value in message.get(name, []) if isinstance(value, str)), None)
