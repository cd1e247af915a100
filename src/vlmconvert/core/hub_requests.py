"""Make requests of the Hub, and try them again for as long as that may help."""

import contextlib
import copy
import functools
import importlib.util
import logging
import math
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import quote

import huggingface_hub
import requests
from huggingface_hub import constants, errors, utils
from huggingface_hub.hf_api import RepoFile
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status  # type: ignore[attr-defined]
from requests.adapters import Retry

from vlmconvert.core.wording import duration, shortened, without_secrets

T = TypeVar("T")
FAILURES = (requests.RequestException, errors.OfflineModeIsEnabled)
LOG_IN = "log in with `hf auth login` or set HF_TOKEN"
WAITS = (1, 2, 4, 8, 16)
CONNECT_SECONDS = 6  # so that a Hub that cannot be reached is reported within ten seconds
READ_SECONDS = 30
WRITE_SECONDS = 90  # the Hub allows itself a minute for a commit
_FIRST_RETRIES = 2
_LONGEST_WAIT = 310  # the Hub counts requests in windows of five minutes


@dataclass(frozen=True)
class Failure:
    """A request that failed."""

    error: BaseException
    response: requests.Response | None

    @classmethod
    def of(cls, raised: BaseException) -> "Failure | None":
        """None for any other error. The client wraps the real cause of a failed download or upload."""
        is_wrapped = isinstance(raised, errors.LocalEntryNotFoundError | RuntimeError)
        error = raised.__cause__ if is_wrapped and isinstance(raised.__cause__, FAILURES) else raised
        return cls(error, getattr(error, "response", None)) if isinstance(error, FAILURES) else None

    @property
    def status(self) -> int | None:
        return None if self.response is None else self.response.status_code

    @property
    def is_refusal(self) -> bool:
        """The same request would get the same answer."""
        return self.status is not None and self.status < 500 and self.status not in (408, 429)

    @property
    def is_unreachable(self) -> bool:
        return isinstance(self.error, requests.ConnectionError | requests.Timeout | errors.OfflineModeIsEnabled)

    @property
    def is_offline(self) -> bool:
        """No connection was made. One that broke or stayed silent is the sign of a Hub that fails."""
        is_unconnected = any(hasattr(cause, "reason") for cause in self.error.args)  # urllib3 gives one only then
        return is_unconnected or isinstance(self.error, errors.OfflineModeIsEnabled)

    @property
    def summary(self) -> str:
        return "The connection to the Hub failed" if self.status is None else f"The Hub answered HTTP {self.status}"

    @property
    def quote(self) -> str:
        """The Hub's own explanation, as a sentence to append to a message."""
        if self.response is None:
            return ""
        said = self.response.headers.get("X-Error-Message", "")
        with contextlib.suppress(ValueError, AttributeError, RuntimeError, requests.RequestException):
            said = str(self.response.json().get("error") or said)
        said = shortened(without_secrets(" ".join(said.split())), 400)
        return f' The Hub says: "{said}"' if said else ""

    @property
    def asked_wait(self) -> int | None:
        """The seconds that the Hub asks us to wait."""
        if self.response is None:
            return None
        waits = []
        with contextlib.suppress(Exception):  # urllib3 raises its own for a header that is absent or malformed
            waits.append(math.ceil(Retry().parse_retry_after(self.response.headers.get("Retry-After", ""))))
        if self.status == 429:  # other replies have this header too
            waits += _until_reset(self.response.headers.get("RateLimit", ""))
        return max(waits, default=None)

    @property
    def rate_limit_fix(self) -> str:
        wait = f"in {duration(self.asked_wait)}" if self.asked_wait else "in a few minutes"
        if huggingface_hub.get_token():
            return f"Try again {wait}. The limit counts all requests of your token's account."
        return f"The limit is higher with a token, so {LOG_IN}. Or try again {wait}."


def _until_reset(header: str) -> list[int]:
    """`"api";r=0;t=45` says that no request remains for 45 seconds. One more second covers the rounding."""
    limits = (dict(re.findall(r";\s*([rt])=([0-9]{1,9})", limit)) for limit in header.split(","))
    return [int(limit["t"]) + 1 for limit in limits if "t" in limit and int(limit.get("r", 0)) == 0]


def warn(message: str) -> None:
    """Python prints this on stderr unless the caller has set up logging."""
    logging.getLogger("vlmconvert").warning("%s.", message)


@functools.cache
def _limit_every_request() -> None:
    """The client sends its writes without a time limit, and takes none. The caller's own session settings stay."""
    own = huggingface_hub.get_session()

    def limited_session() -> requests.Session:
        session = copy.copy(own)
        unlimited = session.send

        def limited(request: requests.PreparedRequest, **options: Any) -> requests.Response:
            options["timeout"] = options.get("timeout") or WRITE_SECONDS
            return unlimited(request, **options)

        session.send = limited  # type: ignore[method-assign]
        return session

    huggingface_hub.configure_http_backend(limited_session)


def with_retries(
    request: Callable[[], T],
    *,
    tell: Callable[[str], None] = warn,
    only_if: Callable[[Failure], bool] = lambda _: True,
    first_contact: bool = False,
) -> T:
    """Raises the last error, if the Hub refuses, fails on every try, or asks for too long a wait.

    At the first contact, a machine without a network must find that out in seconds.
    """
    _limit_every_request()
    for retries, usual_wait in enumerate(WAITS):
        try:
            return request()
        except (*FAILURES, RuntimeError) as error:
            failure = Failure.of(error)
            if failure is None or failure.is_refusal or constants.HF_HUB_OFFLINE or not only_if(failure):
                raise
            if first_contact and failure.response is None and (retries >= _FIRST_RETRIES or failure.is_offline):
                raise
            seconds = usual_wait if failure.asked_wait is None else failure.asked_wait
            if seconds > _LONGEST_WAIT:
                raise
            message = f"{failure.summary}. Trying again in {seconds} s"
            if failure.status == 429 and not huggingface_hub.get_token():
                message += f". For a higher rate limit, {LOG_IN}"
            tell(message)
            time.sleep(seconds)
    return request()


def send(method: str, url: str, *, token: str | None = None, **options: Any) -> requests.Response:
    """One try."""
    headers = build_hf_headers(token=token, headers=options.pop("headers", None))
    timeout = CONNECT_SECONDS, READ_SECONDS
    response = huggingface_hub.get_session().request(method, url, headers=headers, timeout=timeout, **options)
    hf_raise_for_status(response)
    return response


def revision_url(repo_id: str, kind: str, revision: str) -> str:
    return f"{constants.ENDPOINT}/api/{kind}s/{repo_id}/revision/{quote(revision, safe='')}"


def tree_of(
    repo_id: str, kind: str, commit: str, get: Callable[[str], Any], *, deep: bool
) -> Iterator[RepoFile | None]:
    """Each file, and None for each folder. The client's own loop would start from the first page after a failure."""
    url = f"{constants.ENDPOINT}/api/{kind}s/{repo_id}/tree/{commit}?recursive={deep}"
    while url:
        response = get(url)
        for entry in response.json():
            yield RepoFile(**entry) if entry["type"] == "file" else None  # type: ignore[no-untyped-call]
        url = response.links.get("next", {}).get("url")


@contextlib.contextmanager
def quiet_client() -> Iterator[None]:
    """The client's warnings quote signed addresses, and we report its progress and its failures ourselves."""
    if constants.HF_HUB_ENABLE_HF_TRANSFER and not importlib.util.find_spec("hf_transfer"):
        constants.HF_HUB_ENABLE_HF_TRANSFER = False  # it only asks for speed, but every download would fail
    logger = logging.getLogger("huggingface_hub")
    level = logger.level
    had_bars = not utils.are_progress_bars_disabled()  # type: ignore[attr-defined]
    logger.setLevel(logging.CRITICAL)
    if had_bars:
        utils.disable_progress_bars()  # type: ignore[attr-defined]
    try:
        yield
    finally:
        logger.setLevel(level)
        if had_bars:
            utils.enable_progress_bars()  # type: ignore[attr-defined]
