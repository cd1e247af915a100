"""The JSON schema that answers are held to."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from vlmconvert.core.errors import UsageError
from vlmconvert.core.paths import user_path
from vlmconvert.core.textfiles import read_json_object
from vlmconvert.core.wording import shortened

Schema = str | Path | Mapping[str, Any]
_EXAMPLE = 'Write it as {"type": "object", "properties": {"total": {"type": "number"}}, "required": ["total"]}.'
_KEYWORDS = ("type", "properties", "enum", "const", "anyOf", "oneOf", "allOf", "$ref")


def read_schema(schema: Schema | None) -> str | None:
    """From a file or a mapping, as JSON."""
    if schema is None:
        return None
    import jsonschema

    name = "The schema" if isinstance(schema, Mapping) else schema
    try:
        data = dict(schema) if isinstance(schema, Mapping) else read_json_object(user_path(schema))
        jsonschema.validators.validator_for(data).check_schema(data)
    except OSError as error:
        raise UsageError(f"{name} cannot be read: {error.strerror}.", "Check the path.") from error
    except ValueError as error:
        raise UsageError(f"{name} {error}.", _EXAMPLE) from error
    except jsonschema.SchemaError as error:
        raise UsageError(f"{name} is no JSON schema: {shortened(error.message, 200)}.", _EXAMPLE) from error
    if data.keys().isdisjoint(_KEYWORDS):  # as a schema, an example of an answer would allow anything
        raise UsageError(f"{name} states no type, so any answer would fit it.", _EXAMPLE)
    return json.dumps(data)


def refuse_without_genai(json_schema: str | None, *, is_genai: bool) -> None:
    if json_schema and not is_genai:
        raise UsageError(
            "Only GenAI can hold an answer to a JSON schema.", "Pass --runtime genai, and leave --static out."
        )
