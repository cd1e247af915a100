"""Read graph.pbtxt with protobuf's own parser, which refuses an unknown field or a value of another type.

The table holds the fields of MediaPipe's and OVMS's schemas that a served VLM needs.
"""

from google.protobuf import any_pb2, descriptor_pb2, descriptor_pool, message_factory, text_format

Field = descriptor_pb2.FieldDescriptorProto
MESSAGES = {
    "Graph": {"input_stream": ["string"], "output_stream": ["string"], "node": ["Node"]},
    "Node": {
        "name": "string",
        "calculator": "string",
        "input_stream": ["string"],
        "output_stream": ["string"],
        "input_side_packet": ["string"],
        "input_stream_info": ["StreamInfo"],
        "node_options": [".google.protobuf.Any"],
        "input_stream_handler": "Handler",
    },
    "StreamInfo": {"tag_index": "string", "back_edge": "bool"},
    "Handler": {"input_stream_handler": "string", "options": "Extensible"},
    "Extensible": {},
    "SyncSetInputStreamHandlerOptions": {"sync_set": ["SyncSet"]},
    "SyncSet": {"tag_index": ["string"]},
    "LLMCalculatorOptions": {
        "models_path": "string",
        "max_num_batched_tokens": "uint64",
        "max_num_seqs": "uint64",
        "device": "string",
        "plugin_config": "string",
    },
}


def _field(name, number, kind):
    field = Field(name=name, number=number, label=Field.LABEL_OPTIONAL)
    if isinstance(kind, list):
        field.label = Field.LABEL_REPEATED
        (kind,) = kind
    if kind.islower():
        field.type = Field.Type.Value(f"TYPE_{kind.upper()}")
    else:
        field.type = Field.TYPE_MESSAGE
        field.type_name = kind if kind.startswith(".") else f".mediapipe.{kind}"
    return field


def _pool():
    file = descriptor_pb2.FileDescriptorProto(name="graph.proto", package="mediapipe")
    file.dependency.append(any_pb2.DESCRIPTOR.name)
    messages = {name: file.message_type.add(name=name) for name in MESSAGES}
    for name, fields in MESSAGES.items():
        for number, (field, kind) in enumerate(fields.items(), 1):
            messages[name].field.append(_field(field, number, kind))
    messages["Extensible"].extension_range.add(start=1, end=2)
    extension = _field("ext", 1, "SyncSetInputStreamHandlerOptions")
    extension.extendee = ".mediapipe.Extensible"
    messages["SyncSetInputStreamHandlerOptions"].extension.append(extension)
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(any_pb2.DESCRIPTOR.serialized_pb)
    pool.Add(file)
    return pool


def read_graph(text):
    """Return the graph's one node and its LLM options."""
    pool = _pool()
    classes = message_factory.GetMessageClassesForFiles(["graph.proto"], pool)
    graph = text_format.Parse(text, classes["mediapipe.Graph"](), descriptor_pool=pool)
    (node,) = graph.node
    (options,) = node.node_options
    assert options.type_url == "type.googleapis.com/mediapipe.LLMCalculatorOptions"
    return node, classes["mediapipe.LLMCalculatorOptions"].FromString(options.value)
