"""Find and validate the files of an MRXS slide.

OpenSlide opens a slide whose data files are missing, and follows any path in `Slidedat.ini`, so
both are checked here first.
"""

import configparser
import re
import struct
from pathlib import Path

from workers.core.errors import InputError

_DAMAGED = "Slidedat.ini is damaged. Copy the slide's folder again."


def is_mrxs(path: Path) -> bool:
    return path.suffix.lower() == ".mrxs"


def present(path: Path) -> dict[str, Path]:
    """Return the files in the slide's data folder, keyed by case-folded name."""
    stem = path.stem.casefold()
    folders = [
        path.with_suffix(""),
        *(e for e in path.parent.iterdir() if e.name.casefold() == stem),
    ]
    inside = next((folder.iterdir() for folder in folders if folder.is_dir()), iter(()))
    return {entry.name.casefold(): entry for entry in inside if entry.is_file()}


def files(path: Path) -> dict[str, Path]:
    """Map each name that OpenSlide needs to its file, whatever that file's letter case."""
    on_disk = present(path)
    if "slidedat.ini" not in on_disk:
        raise InputError(
            f"The folder {path.stem} with Slidedat.ini is missing; the .mrxs file is only a "
            "preview. Keep the file and its folder together, under the same name."
        )
    names = _listed_files(_slidedat(on_disk["slidedat.ini"]))
    if unsafe := [name for name in names if not re.fullmatch(r"\w[\w .-]*", name)]:
        raise InputError(f"Slidedat.ini names {unsafe[0]}, outside the slide. Export it again.")
    if missing := [name for name in names if name.casefold() not in on_disk]:
        more = f" and {len(missing) - 3} more" if len(missing) > 3 else ""
        raise InputError(
            f"The folder {path.stem} lacks {', '.join(missing[:3])}{more}. Copy the whole folder."
        )
    return {name: on_disk[name.casefold()] for name in ["Slidedat.ini", *names]}


def openable(path: Path, cache: Path) -> Path:
    """Return a path that OpenSlide can open, using links if a copy changed the letter case."""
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


def check_data_is_whole(path: Path) -> None:
    """Raise InputError if the index lists an image that runs past the end of its data file."""
    paths = files(path)
    ini = _slidedat(paths["Slidedat.ini"])
    try:
        index, *data = (paths[name] for name in _listed_files(ini))
        content, sizes = index.read_bytes(), [file.stat().st_size for file in data]
        layers = ini["HIERARCHICAL"]
        [table] = struct.unpack_from("<i", content, 5 + len(ini["GENERAL"]["SLIDE_ID"]))
        levels = int(layers["HIER_0_COUNT"]) * (layers["HIER_0_NAME"] == "Slide zoom level")
        for start in struct.unpack_from(f"<{levels}i", content, table):
            visited = {0}
            while start not in visited:
                visited.add(start)
                count, next_page = struct.unpack_from("<Ii", content, start)
                entries = content[start + 8 : start + 8 + 16 * count]
                for _, offset, length, number in struct.iter_unpack("<4I", entries):
                    if offset + length > sizes[number]:
                        raise InputError(f"{data[number].name} is cut short. Copy it again.")
                start = next_page
    except (struct.error, LookupError, ValueError) as error:
        raise InputError("The slide's index is damaged or cut short. Copy it again.") from error


def _slidedat(path: Path) -> configparser.RawConfigParser:
    # Keys keep their case, as they do in OpenSlide, so that both read the same names.
    ini = configparser.RawConfigParser(strict=False, delimiters="=")
    ini.optionxform = str  # type: ignore[assignment, method-assign]
    try:
        ini.read_file(map(str.strip, path.read_text("utf-8-sig", "replace").split("\n")))
    except configparser.Error as error:
        raise InputError(_DAMAGED) from error
    return ini


def _listed_files(ini: configparser.RawConfigParser) -> list[str]:
    try:
        data = ini["DATAFILE"]
        listed = [data[f"FILE_{number}"] for number in range(int(data["FILE_COUNT"]))]
        return [ini["HIERARCHICAL"]["INDEXFILE"], *listed]
    except (KeyError, ValueError) as error:
        raise InputError(_DAMAGED) from error
