"""Have a server with OpenAI's chat API answer samples."""

import base64
import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

import requests
from PIL.Image import Image

from vlmconvert.core.errors import UsageError, VlmconvertError
from vlmconvert.core.images import as_png
from vlmconvert.core.progress import Progress, Step
from vlmconvert.core.wording import shortened
from vlmconvert.evaluation.answering import Answers
from vlmconvert.evaluation.said import Said
from vlmconvert.runtime.sessions import Stopwatch
from vlmconvert.samples.sample import Sample

KEY = "VLMCONVERT_API_KEY"
"""Our own, so that a key for another service never goes to the server that is named."""
_ENDPOINT = "/chat/completions"
_SECONDS_TO_CONNECT_AND_TO_WAIT = 20, 900
_OF_THE_SAMPLE = (HTTPStatus.BAD_REQUEST, HTTPStatus.REQUEST_ENTITY_TOO_LARGE, HTTPStatus.UNPROCESSABLE_ENTITY)


def is_server(name: object) -> bool:
    return isinstance(name, str) and name.lower().startswith(("http://", "https://")) and not _is_hub(name)


def _is_hub(address: str) -> bool:
    return address.lower().split("/")[2].removeprefix("www.") in ("huggingface.co", "hf.co")


def refuse_unusable_server(address: str, model: str | None) -> None:
    if "@" in address or "?" in address:
        raise UsageError("The server's address has a password or a query, which a result would show.", f"Set {KEY}.")
    try:
        urlsplit(address).port  # noqa: B018
    except ValueError as error:
        raise UsageError(f"{address} is no address: {error}.", "Write it as http://127.0.0.1:8000/v3.") from error
    if not model:
        raise UsageError("A server needs the name of its model.", "Give it with --model.")
    if not _key().isascii() or not _key().isprintable():
        raise UsageError(f"{KEY} holds a character that no key has.", "Set it again.")


def _key() -> str:
    return os.environ.get(KEY, "").strip()


def _with_key(request: requests.PreparedRequest) -> requests.PreparedRequest:
    if _key():
        request.headers["Authorization"] = f"Bearer {_key()}"
    return request


def _quoted(text: object) -> str:
    """A server may repeat the key in its error."""
    return shortened(" ".join((str(text).replace(_key(), "***") if _key() else str(text)).split()), 300)


@dataclass(frozen=True)
class Server:
    address: str
    model: str
    max_new_tokens: int
    json_schema: str | None

    def answers(self, samples: Sequence[Sample], progress: Progress) -> Answers:
        """Nothing is kept for a later run, since the server's model may change."""
        said = []
        with requests.Session() as session:
            for number, sample in enumerate(samples):
                progress(Step(f"Asking {self.address}", number, len(samples), "samples"))
                try:
                    said.append(self._ask(session, sample))
                except (requests.RequestException, ValueError, LookupError, TypeError, AttributeError) as error:
                    message = f"The server gave no answer to {sample.name}: {_quoted(error)}"
                    raise VlmconvertError(message, "Check that it runs, and that it has OpenAI's chat API.") from None
        if all(each.refusal for each in said):
            raise VlmconvertError(f"The server refused every sample. {said[0].refusal}", "Check --model.")
        return Answers(tuple(said))

    def _ask(self, session: requests.Session, sample: Sample) -> Said:
        body = {"model": self.model, "messages": list(_messages(sample)), "max_tokens": self.max_new_tokens}
        body |= {"temperature": 0, "stream": True}
        if self.json_schema:
            schema = {"name": "answer", "schema": json.loads(self.json_schema)}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        url = self.address.rstrip("/").removesuffix(_ENDPOINT) + _ENDPOINT
        watch = Stopwatch()
        with session.post(
            url, json=body, auth=_with_key, stream=True, allow_redirects=False, timeout=_SECONDS_TO_CONNECT_AND_TO_WAIT
        ) as response:
            if response.status_code == HTTPStatus.OK:
                return _streamed(response, watch)
            message = f"The server says {response.status_code}: {_quoted(response.text)}"
            if response.status_code in _OF_THE_SAMPLE:
                return Said("", refusal=message)
        raise VlmconvertError(message, f"Check the address, which ends like /v1 or /v3, --model and {KEY}.")


def _streamed(response: requests.Response, watch: Stopwatch) -> Said:
    pieces = []
    reason = None
    for line in response.iter_lines(chunk_size=None):
        data = line.removeprefix(b"data:").strip()
        if not line.startswith(b"data:") or data == b"[DONE]":
            continue
        event = json.loads(data)
        if "error" in event:
            return Said("", refusal=f"The server says: {_quoted(event['error'])}")
        for choice in event["choices"]:
            reason = choice.get("finish_reason") or reason
            if text := (choice.get("delta") or {}).get("content"):
                pieces.append(text)
                watch.note_token()
    if reason is None:
        raise ValueError("its stream has no end")
    return Said("".join(pieces).strip(), reason != "length", **asdict(watch.timing(None)))


def _messages(sample: Sample) -> Iterator[dict[str, Any]]:
    images = sample.open_images()
    if sample.context.system:
        yield {"role": "system", "content": sample.context.system}
    for turn in sample.context.turns:
        yield _question(turn.prompt, images[: turn.images])
        yield {"role": "assistant", "content": turn.answer}
        images = images[turn.images :]
    yield _question(sample.prompt, images)


def _question(text: str, images: list[Image]) -> dict[str, Any]:
    urls = (f"data:image/png;base64,{base64.b64encode(as_png(image)).decode()}" for image in images)
    parts = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
    return {"role": "user", "content": [*parts, {"type": "text", "text": text}]}
