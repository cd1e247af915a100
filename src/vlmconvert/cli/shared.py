"""What the commands share: options, output, and the turning of errors into an exit status."""

import contextlib
import gc
import os
import shlex
import shutil
import signal
import subprocess
import sys
import traceback
from collections.abc import Callable
from typing import Any, TypeVar

import click

from vlmconvert.core.disk_errors import file_error
from vlmconvert.core.errors import VlmconvertError
from vlmconvert.core.wording import printable, wrapped
from vlmconvert.kinds import DEVICE_WORDS, Runtime

F = TypeVar("F", bound=Callable[..., Any])
INTERRUPTED = 130


def choice(*words: str) -> click.Choice[str]:
    return click.Choice([str(word) for word in words], case_sensitive=False)


class _DeviceChoice(click.Choice[str]):
    def get_metavar(self, param: click.Parameter, ctx: click.Context) -> str:
        return "[cpu|gpu|gpu.N|npu]"

    def get_invalid_choice_message(self, value: Any, ctx: click.Context | None) -> str:
        return f"{value!r} is not one of 'cpu', 'gpu' and 'npu', or one of several GPUs, such as 'gpu.1'."


DEVICE = _DeviceChoice(DEVICE_WORDS, case_sensitive=False)
RUNTIME = choice(*Runtime)
LOCAL_RUNTIME = choice(Runtime.GENAI, Runtime.OPTIMUM)


def _remember_verbose(context: click.Context, _: click.Parameter, value: bool) -> None:
    context.meta["verbose"] = value or context.meta.get("verbose", False)


verbose_option = click.option(
    "-v",
    "--verbose",
    is_flag=True,
    expose_value=False,
    callback=_remember_verbose,
    help="Show the traceback of an error.",
)
trust_option = click.option(
    "--trust-remote-code", is_flag=True, help="Let optimum-intel run the Python code in the directory. GenAI runs none."
)
force_option = click.option("--force", is_flag=True, help="Replace a folder with files that vlmconvert did not write.")


def json_schema_option(command: F) -> F:
    return click.option("--json-schema", metavar="FILE", help="Hold each answer to this JSON schema. It needs GenAI.")(
        command
    )


def image_root_option(command: F) -> F:
    return click.option(
        "--image-root", metavar="DIR", help="Where the samples' images are. Default: beside their file."
    )(command)


def format_option(*others: str) -> Callable[[F], F]:
    return click.option("--format", "form", type=choice("text", *others), default="text", help="Default: text.")


def target_options(command: F) -> F:
    options = [
        click.option("--device", type=DEVICE, help="Default: the manifest's, or cpu."),
        click.option("--runtime", type=RUNTIME, help="Default: the manifest's, or one that supports the family."),
        click.option("--runtime-version", metavar="V", help="The runtime's release, such as 2025.4."),
        click.option("--image-size", metavar="WxH", help="The images that prompts will hold. Default: 448x448."),
        click.option("--images", type=int, metavar="N", help="Images in one prompt. Default: 1."),
        click.option("--max-prompt-len", type=int, metavar="N", help="The prompt limit. Default: 1024 on the NPU."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def say(text: str, *, err: bool = False, end: str = "\n", wrap: bool = False) -> None:
    """Write text that may come from a file or a model, in whatever encoding the stream has.

    With `wrap`, long lines break between words on a terminal. A pipe gets each line whole.
    """
    stream = sys.stderr if err else sys.stdout
    if wrap and stream.isatty():
        text = wrapped(text, shutil.get_terminal_size().columns)
    encoding = stream.encoding or "utf-8"
    stream.write(printable(text).encode(encoding, "backslashreplace").decode(encoding) + end)
    stream.flush()


def shell_line(command: list[str]) -> str:
    return subprocess.list2cmdline(command) if sys.platform == "win32" else shlex.join(command)


def report_error(error: BaseException) -> int:
    """Print an error and return its exit status."""
    if verbose := click.get_current_context().meta.get("verbose"):
        say("".join(traceback.format_exception(error)), err=True)
    error = file_error(error) or error
    if isinstance(error, VlmconvertError):
        say(f"error: {error}", err=True, wrap=True)
        return error.exit_code
    hint = "" if verbose else " Run again with --verbose to see where."
    say(f"error: {type(error).__name__}: {error}\n  vlmconvert did not expect this.{hint}", err=True)
    return 1


def _interrupt(*_: object) -> None:
    raise KeyboardInterrupt


class Command(click.Command):
    """A command whose function returns its exit status, and that shows no traceback unless asked."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        verbose_option(self)

    def invoke(self, ctx: click.Context) -> None:
        with contextlib.suppress(ValueError):  # only the main thread may set a handler
            signal.signal(signal.SIGTERM, _interrupt)
        gc.set_threshold(100_000)  # imports and graphs are many new objects and little garbage
        os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")  # or NumPy's idle threads would spin after its import
        try:
            status = super().invoke(ctx)
        except KeyboardInterrupt as interrupt:  # that of a publish says what the Hub holds
            say(f"Interrupted. {str(interrupt) or 'Any earlier output is unchanged.'}", err=True, wrap=True)
            status = INTERRUPTED
        except (click.ClickException, BrokenPipeError):
            raise
        except Exception as error:
            status = report_error(error)
        gc.freeze()  # or Python would spend half a second walking the graphs on its way out
        ctx.exit(status or 0)
