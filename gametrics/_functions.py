"""Make an analysis's function. Its signature and its help come from the analysis's parameters."""

import os
import textwrap
import warnings
from collections.abc import Callable, Iterable
from functools import cache
from inspect import Parameter, Signature
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pydantic import ValidationError

from gametrics._result import Result
from workers.catalogue import ANALYSES
from workers.core.analysis import AnyAnalysis
from workers.core.errors import InputError
from workers.core.parameters import explain, settings_of
from workers.core.progress import unwatched
from workers.core.threads import libraries_on_one_thread
from workers.pipeline import local

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


@cache
def function_for(kind: str) -> Callable[..., Result]:
    analysis = ANALYSES[kind]
    settings = settings_of(analysis.parameters_for("analyse"))
    signature = Signature(
        [Parameter("inputs", Parameter.VAR_POSITIONAL)]
        + [
            Parameter(
                s.name, Parameter.KEYWORD_ONLY, default=Parameter.empty if s.required else s.default
            )
            for s in settings
        ],
        return_annotation=Result,
    )

    def function(*inputs: Paths, **given: Any) -> Result:
        signature.bind(*inputs, **given)  # a missing or unknown name is the usual TypeError
        return _analyse(analysis, [path for each in inputs for path in _as_texts(each)], given)

    entries = {"*inputs": f"Files, folders or zips of {analysis.input_noun}, or lists of them."}
    entries |= {setting.name: f"{setting.title}. {setting.help}" for setting in settings}
    listed = (
        f"{name}\n{textwrap.indent(textwrap.fill(text), '    ')}" for name, text in entries.items()
    )
    function.__doc__ = "\n".join([analysis.purpose, "", "Parameters", "----------", *listed])
    function.__name__ = function.__qualname__ = kind
    function.__module__ = "gametrics"
    vars(function)["__signature__"] = signature
    return function


def _analyse(analysis: AnyAnalysis, paths: list[str], given: dict[str, Any]) -> Result:
    """If some inputs are refused, the others' rows are kept. If all are, that is an error."""
    if not paths:
        raise InputError(f"No {analysis.input_noun} were given. Name a file or a folder.")
    given = {name: value for name, value in given.items() if value is not None}
    for setting in (
        each for each in settings_of(analysis.parameters_for("analyse")) if each.name in given
    ):
        if setting.kind in ("inputs", "model"):
            texts = _as_texts(given[setting.name])
            given[setting.name] = texts if setting.kind == "inputs" else texts[0]
    folder = TemporaryDirectory(prefix="gametrics-")
    with TemporaryDirectory() as scratch:
        try:
            parameters, sources = local.prepare(analysis, "analyse", paths, given, Path(scratch))
        except ValidationError as error:
            raise InputError(explain(error)) from None
        analysis.preload()
        with libraries_on_one_thread():
            built = local.run(
                analysis, "analyse", parameters, sources, Path(folder.name), unwatched
            )
    refusals = built.summary.refusals()
    if len(refusals) == len(sources):
        folder.cleanup()
        raise InputError("\n".join(refusals))
    if built.summary.no_total:
        warnings.warn("\n".join([*refusals, built.summary.no_total]), stacklevel=3)
    return Result(built.summary, built.tables, folder)


def _as_texts(paths: Paths) -> list[str]:
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    return [os.path.expanduser(path) for path in listed]  # noqa: PTH111
