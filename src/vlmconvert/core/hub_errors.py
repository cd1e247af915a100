"""Say why a read from the Hub failed, and what to do about it."""

import contextlib
from collections.abc import Iterator

from huggingface_hub import errors

from vlmconvert.core.errors import UsageError, VlmconvertError
from vlmconvert.core.hub_requests import FAILURES, LOG_IN, Failure
from vlmconvert.core.wording import shortened, without_secrets

TOKEN_SETTINGS = "https://huggingface.co/settings/tokens"
BAD_TOKEN = "The token is wrong or has expired. If HF_TOKEN is set, it is used instead of your login."


class HubUnreachable(VlmconvertError):
    """No server answered, or HF_HUB_OFFLINE is set."""


class Offline(HubUnreachable):
    """Not even a connection was made."""


@contextlib.contextmanager
def explained(repo_id: str, revision: str, kind: str) -> Iterator[None]:
    try:
        yield
    except errors.HFValidationError as error:
        raise UsageError(f"{repo_id} is not a valid Hub id.", "Write it as owner/name.") from error
    except FAILURES as error:
        failure = Failure.of(error)
        assert failure is not None
        if failure.is_refusal:
            raise _refusal(failure, repo_id, revision, kind) from error
        raise _fault(failure, repo_id, revision, kind) from error


def _refusal(failure: Failure, repo_id: str, revision: str, kind: str) -> VlmconvertError:
    page = f"https://huggingface.co/{'' if kind == 'model' else 'datasets/'}{repo_id}"
    name = "model" if kind == "model" else "data set"
    refused = f"The Hub refused access to {repo_id} (HTTP {failure.status}).{failure.quote}"
    if failure.status == 403 and "fine-grained" in failure.quote:
        return UsageError(refused, f"Give your fine-grained token this permission at {TOKEN_SETTINGS}.")
    if failure.status == 401 and ("Invalid credentials" in failure.quote or "expired" in failure.quote):
        return UsageError(refused, f"{BAD_TOKEN} Get a new token, then {LOG_IN}.")
    if isinstance(failure.error, errors.GatedRepoError):
        return UsageError(
            f"{repo_id} is gated, and this machine has no access to it.{failure.quote}",
            f"Accept its terms at {page}, and wait if its authors review requests. Then {LOG_IN}.",
        )
    if isinstance(failure.error, errors.RevisionNotFoundError):
        return UsageError(f"{repo_id} has no revision {revision!r}.", "Name one of its branches, tags or commits.")
    is_absent = failure.status == 404 and not isinstance(failure.error, errors.EntryNotFoundError)
    if is_absent or isinstance(failure.error, errors.RepositoryNotFoundError):
        at_revision = "" if revision == "main" else f" with a revision {revision!r}"
        return UsageError(
            f"{repo_id} is not a local folder, and the Hub shows no such {name}{at_revision} (HTTP {failure.status}).",
            f"Check the spelling. If the {name} is private or gated, {LOG_IN}.",
        )
    if failure.status in (401, 403):
        return UsageError(refused, f"Check that you can open {page}, then {LOG_IN}.")
    return VlmconvertError(refused, f"Check the repository at {page}, and check HF_ENDPOINT.")


def _fault(failure: Failure, repo_id: str, revision: str, kind: str) -> VlmconvertError:
    if failure.status == 429:
        message = f"The Hub's rate limit stopped the reading of {repo_id} (HTTP 429).{failure.quote}"
        return VlmconvertError(message, failure.rate_limit_fix)
    if failure.status is not None:
        message = f"The Hub failed to serve {repo_id} (HTTP {failure.status}).{failure.quote}"
        return VlmconvertError(message, "Try again in a moment.")
    if not failure.is_unreachable:
        detail = shortened(without_secrets(str(failure.error.__cause__ or failure.error)), 200)
        message = f"The Hub's reply for {repo_id} was incomplete or not valid: {detail}"
        return VlmconvertError(message, "Check the network, the proxy and HF_ENDPOINT, and try again.")
    if not failure.is_offline:
        message = f"The Hub did not answer a request for {repo_id}: it was too slow, or the connection broke."
        return HubUnreachable(message, "Check the network and the proxy, and try again.")
    download = f"hf download {repo_id}{'' if kind == 'model' else ' --repo-type dataset'}"
    return Offline(
        f"The Hub cannot be reached, and {repo_id} at {revision} is not in its local cache.",
        f"Check the network, the proxy and HF_HUB_OFFLINE. To work offline, run `{download}` on a connected machine "
        "and name the folder that it prints.",
    )
