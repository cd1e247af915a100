"""Make a request of the Hub: try again while that may help, and otherwise say plainly why it failed."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

import requests
from huggingface_hub import constants, errors

from vlmconvert.core.errors import UsageError, VlmconvertError
from vlmconvert.core.hub import LOG_IN, without_progress_bars
from vlmconvert.core.progress import Progress, Step
from vlmconvert.core.wording import shortened, without_secrets

T = TypeVar("T")
WAITS = (1, 2, 4, 8, 16)
_LONGEST_WAIT = 300
NEW_TOKEN = f"Make a token with write access at https://huggingface.co/settings/tokens, then {LOG_IN}."
_AGAIN = "Run the same command again; it sends only what is missing."


@contextlib.contextmanager
def quiet_client() -> Iterator[None]:
    """Its warnings quote signed addresses, and we report its failures ourselves."""
    logger = logging.getLogger("huggingface_hub")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with without_progress_bars():
            yield
    finally:
        logger.setLevel(level)


def patiently(doing: str, request: Callable[[], T], progress: Progress) -> T:
    """`doing` completes "The Hub refused ..."."""
    for wait in (*WAITS, None):
        try:
            return request()
        except errors.OfflineModeIsEnabled as error:
            raise VlmconvertError("HF_HUB_OFFLINE is set, so the Hub cannot be reached.", "Unset it.") from error
        except (requests.RequestException, RuntimeError) as raised:
            cause = raised.__cause__ if isinstance(raised, RuntimeError) else raised  # as an upload wraps it
            if not isinstance(cause, requests.RequestException):
                raise
            response = cause.response
            status = None if response is None else response.status_code
            if response is not None and status not in (408, 429) and 400 <= response.status_code < 500:
                raise _refusal(doing, response) from raised
            trouble = "The connection to the Hub failed" if status is None else f"The Hub answered HTTP {status}"
            if wait is None:
                fix = f"Check the network, the proxy and HF_ENDPOINT ({without_secrets(constants.ENDPOINT)}). {_AGAIN}"
                raise VlmconvertError(f"{trouble} {len(WAITS) + 1} times when asked {doing}.", fix) from raised
            asked = "" if response is None else response.headers.get("Retry-After", "")
            seconds = min(int(asked), _LONGEST_WAIT) if asked.isdecimal() else wait
            progress(Step(f"{trouble}; trying again in {seconds} s"))
            time.sleep(seconds)
    raise AssertionError("the last attempt returns or raises")


def _refusal(doing: str, response: requests.Response) -> VlmconvertError:
    said = response.headers.get("X-Error-Message", "")
    with contextlib.suppress(ValueError, AttributeError):
        said = str(response.json().get("error") or said)
    detail = f": {shortened(without_secrets(said), 300).rstrip('.')}" if said else ""
    message = f"The Hub refused {doing} (HTTP {response.status_code}){detail}."
    if response.status_code == 401:
        return UsageError(message, f"The token is wrong or has expired; HF_TOKEN outranks a login. {NEW_TOKEN}")
    if response.status_code == 403:
        return UsageError(message, "Give the token write access to this repository, or pass --create-pr.")
    return VlmconvertError(message, _AGAIN)
