"""Follicle counts, sperm motility and sperm morphology, for scripts and notebooks.

    import gametrics

    result = gametrics.motility("film.mp4", species="human", mpp=0.5)
    result.figures["vcl"], result.tables["tracks"], result.save("results")

There is one function for each analysis: `follicles`, `motility` and `morphology`. Each takes the
options of the command of its name, and gives the same result. Names are loaded on first use, so
importing the package is quick.
"""

from typing import Any

from workers import __version__ as __version__
from workers.core.errors import InputError as InputError


def __getattr__(name: str) -> Any:
    if name.startswith("_") or name not in __dir__():
        raise AttributeError(f"module 'gametrics' has no attribute {name!r}")
    from gametrics._functions import function_for
    from gametrics._result import Result

    return Result if name == "Result" else function_for(name)


def __dir__() -> list[str]:
    from workers.catalogue import ANALYSES

    return [*ANALYSES, "InputError", "Result", "__version__"]
