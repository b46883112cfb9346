"""Choose between the scale or frame rate that a file states and the one that a person gave."""

from collections.abc import Mapping
from math import isclose
from typing import Annotated, Self

from pydantic import BaseModel, Field

UNITS = {"mpp": "µm per pixel", "fps": "frames a second"}
NOUNS = {"mpp": "scale", "fps": "frame rate"}

Override = Annotated[bool | None, Field(json_schema_extra={"x-kind": "override"})]
"""Whether a given value replaces the one that a file states.

True always replaces it, and False never does. None replaces it, but refuses files that state
different values, since one value is then unlikely to be right for all of them.
"""


class Quantity(BaseModel):
    """A file's scale or frame rate."""

    stated: float | None = Field(description="The value that the file itself states.")
    used: float

    @classmethod
    def choose(
        cls, stated: float | None, given: float | None, override: bool | None
    ) -> Self | None:
        """Pick the stated or the given value, as `override` says. None if neither exists."""
        used = (stated or given) if override is False else (given or stated)
        return cls(stated=stated, used=used) if used else None

    @property
    def is_overridden(self) -> bool:
        return self.stated is not None and not agree(self.stated, self.used)


class Calibration(BaseModel):
    """How a file's pixels and frames were turned into micrometres and seconds."""

    mpp: Quantity | None = None
    fps: Quantity | None = None
    origin_px: tuple[int, int] | None = Field(None, description="The top left of a slide's scan.")


def agree(first: float | None, second: float | None) -> bool:
    """Whether two values are within 1%, so that 29.97 frames a second count as 30."""
    return isclose(first or 0, second or 0, rel_tol=0.01)


def quantities(calibrations: Mapping[str, Calibration], name: str) -> dict[str, Quantity]:
    """The `mpp` or `fps` of each file that has one."""
    return {file: value for file, c in calibrations.items() if (value := getattr(c, name))}


def conflicts(calibrations: Mapping[str, Calibration], settings: BaseModel) -> dict[str, str]:
    """An error for each file that a given value would override, if the files state several."""
    errors = {}
    for name in (name for name in UNITS if getattr(settings, f"override_{name}", True) is None):
        by_file = quantities(calibrations, name)
        for file, value in by_file.items():
            differing = (f for f in by_file if not agree(by_file[f].stated, value.stated))
            if value.is_overridden and (other := next(differing, None)):
                theirs = f"{stated:.4g}" if (stated := by_file[other].stated) else "none"
                errors[file] = (
                    f"It states {value.stated:.4g} {UNITS[name]} and {other} states {theirs}, so "
                    f"{value.used:.4g} was not applied to both. Say whether it is only for files "
                    f"that state no {NOUNS[name]} (--no-override-{name}) or for all "
                    f"(--override-{name})."
                )
    return errors
