"""The files of an MRXS slide.

OpenSlide opens a slide whose data files are missing, and follows any path in `Slidedat.ini`, so
both are checked here first.
"""

import configparser
import re
from pathlib import Path

from tracker.errors import InputError


def is_mrxs(path: Path) -> bool:
    return path.suffix.lower() == ".mrxs"


def present(path: Path) -> dict[str, Path]:
    """What the slide's folder holds, by case-folded name."""
    stem = path.stem.casefold()
    folders = [
        path.with_suffix(""),
        *(e for e in path.parent.iterdir() if e.name.casefold() == stem),
    ]
    inside = next((folder.iterdir() for folder in folders if folder.is_dir()), iter(()))
    return {entry.name.casefold(): entry for entry in inside if entry.is_file()}


def files(path: Path) -> dict[str, Path]:
    """Each file in the slide's folder by the name that OpenSlide wants, in any letter case."""
    found = present(path)
    if "slidedat.ini" not in found:
        raise InputError(
            f"The folder {path.stem} with Slidedat.ini is missing; the .mrxs file is only a "
            "preview. Keep the file and its folder together, under the same name."
        )
    names = _listed(found["slidedat.ini"])
    if unsafe := [name for name in names if not re.fullmatch(r"\w[\w .-]*", name)]:
        raise InputError(f"Slidedat.ini names {unsafe[0]}, outside the slide. Export it again.")
    if missing := [name for name in names if name.casefold() not in found]:
        more = f" and {len(missing) - 3} more" if len(missing) > 3 else ""
        raise InputError(
            f"The folder {path.stem} lacks {', '.join(missing[:3])}{more}. Copy the whole folder."
        )
    return {name: found[name.casefold()] for name in ["Slidedat.ini", *names]}


def openable(path: Path, cache: Path) -> Path:
    """The slide itself or, if a copy changed the letter case of its names, links that undo that."""
    wanted = files(path)
    if path.suffix == ".mrxs" and all((path.with_suffix("") / name).exists() for name in wanted):
        return path
    links = {cache / "slide" / name: file for name, file in wanted.items()}
    (cache / "slide").mkdir(parents=True, exist_ok=True)
    for link, file in {**links, cache / "slide.mrxs": path}.items():
        if not link.exists():
            link.unlink(missing_ok=True)
            link.symlink_to(file.resolve())
    return cache / "slide.mrxs"


def _listed(slidedat: Path) -> list[str]:
    # Keys keep their case, as they do in OpenSlide, so that both read the same names.
    ini = configparser.RawConfigParser(strict=False, delimiters="=")
    ini.optionxform = str  # type: ignore[assignment, method-assign]
    try:
        ini.read_file(map(str.strip, slidedat.read_text("utf-8-sig", "replace").split("\n")))
        data = ini["DATAFILE"]
        listed = [data[f"FILE_{number}"] for number in range(int(data["FILE_COUNT"]))]
        return [ini["HIERARCHICAL"]["INDEXFILE"], *listed]
    except (configparser.Error, KeyError, ValueError) as error:
        raise InputError("Slidedat.ini is damaged. Copy the slide's folder again.") from error
