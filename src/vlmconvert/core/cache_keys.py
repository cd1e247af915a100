"""Name an entry of the cache by its inputs, the libraries, and the code that fills it."""

import ast
import functools
import hashlib
import importlib.util
import json
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from vlmconvert.core.hashes import sha256_of
from vlmconvert.core.toolchains import installed_version, library_versions

# They bear on results too, though a manifest does not list them.
_HELPERS = ("numpy", "pillow", "torchvision", "jinja2", "sentencepiece", "onnx", "optimum", "optimum-onnx", "peft")
_FAMILIES = "vlmconvert.families"
"""It imports its modules by a listing of its folder."""
_COMPUTE_NOTHING = re.compile(
    r"vlmconvert\.(core\.(cache|errors|hub|progress|wording|worker)|runtime\.known_errors|convert\.recipe)"
)
"""These carry inputs, results and messages, and decide no value."""


def cache_key(kind: str, jobs: Iterable[Callable[..., Any]], *inputs: object) -> str:
    """`jobs` are the functions that fill the entry. All that their modules import counts as their code."""
    code = {name: _read(name)[0] for name in modules_behind(job.__module__ for job in jobs)}
    return f"{kind}-{digest([code, installed_libraries(), inputs])[:24]}"


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


@functools.cache
def installed_libraries() -> dict[str, str | None]:
    return {name: installed_version(name) for name in _HELPERS} | library_versions()


@functools.cache
def package_code() -> str:
    """A hash of all of vlmconvert, whose version number does not change with every edit."""
    hashes = {}
    # An editable install keeps these folders apart.
    for package in ("vlmconvert", "vlmconvert.convert", "vlmconvert.recipes", "vlmconvert.validators"):
        folder = _folder_of(package)
        for path in folder.rglob("*"):
            if path.suffix in (".py", ".jinja") and path.is_file():
                hashes[Path(*package.split("."), path.relative_to(folder)).as_posix()] = sha256_of(path)
    return digest(hashes)


def modules_behind(names: Iterable[str]) -> set[str]:
    """These modules, and those of ours that they import at any depth."""
    found = set()
    pending = list(names)
    while pending:
        name = pending.pop()
        if name not in found and name.startswith("vlmconvert.") and not _COMPUTE_NOTHING.match(name) and _file_of(name):
            found.add(name)
            pending += _read(name)[1]
    return found


@functools.cache
def _folder_of(package: str) -> Path:
    spec = importlib.util.find_spec(package)
    assert spec and spec.origin
    return Path(spec.origin).parent


@functools.cache
def _file_of(name: str) -> Path | None:
    """None for a name that is no module, such as an imported function."""
    root, package, *inner = name.split(".")
    path = _folder_of(f"{root}.{package}").joinpath(*inner)
    return next(filter(Path.is_file, (path / "__init__.py", path.with_suffix(".py"))), None)


@functools.cache
def _read(name: str) -> tuple[str, list[str]]:
    """A hash of a module without its wording, and the names that it imports."""
    file = _file_of(name)
    assert file
    text = file.read_text("utf-8")
    package = name if file.stem == "__init__" else name.rpartition(".")[0]
    lines = text.split("\n")
    imported = [f"{name}.{path.stem}" for path in file.parent.glob("*.py")] if name == _FAMILIES else []
    for statement in _statements(ast.parse(text)):
        if isinstance(statement, ast.Import):
            imported += [alias.name for alias in statement.names]
        elif isinstance(statement, ast.ImportFrom):
            module = importlib.util.resolve_name("." * statement.level + (statement.module or ""), package)
            imported += [module, *(f"{module}.{alias.name}" for alias in statement.names)]
        elif _is_wording(statement):
            for number in range(statement.lineno - 1, statement.end_lineno or 0):
                lines[number] = ""
    code = [line for line in lines if line and not line.lstrip().startswith("#")]
    templates = [sha256_of(path) for path in sorted(file.parent.glob("*.jinja")) if path.name in text]
    return digest([code, templates]), imported


def _statements(node: ast.AST) -> Iterator[ast.stmt]:
    """Quicker than `ast.walk`, which also enters each expression."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt):
            yield child
        if isinstance(child, ast.stmt | ast.ExceptHandler | ast.match_case):
            yield from _statements(child)


def _is_wording(statement: ast.stmt) -> bool:
    """A docstring, a line of progress, or an error for the user, after which nothing is stored."""
    match statement:
        case ast.Expr(value=ast.Constant() | ast.Call(args=[ast.Call(func=ast.Name(id="Step"))])):
            return True
        case ast.Assign(targets=[ast.Name(id="message" | "fix")], value=ast.Constant() | ast.JoinedStr()):
            return True
        case ast.Raise(exc=ast.Call(func=ast.Name(id="VlmconvertError" | "UsageError" | "RecipeError"))):
            return True
    return False
