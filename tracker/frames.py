"""Recognise a video that was saved as numbered images."""

import re
from pathlib import Path

STILLS = frozenset({".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff"})
_LAST_NUMBER = re.compile(r"(.*?)(\d+)(\D*)")


def frame_number(path: Path) -> int:
    return int(re.findall(r"\d+", path.stem)[-1])


def numbered_frames(path: Path) -> list[Path]:
    """The images named like this one but for their last number, in order. A stack has none."""
    named = _LAST_NUMBER.fullmatch(path.stem)
    if not named or path.suffix.lower() not in STILLS or not path.is_file() or _is_stack(path):
        return []
    alike = re.compile(rf"{re.escape(named[1])}\d+{re.escape(named[3] + path.suffix)}", re.I)
    frames = [other for other in path.parent.iterdir() if alike.fullmatch(other.name)]
    return sorted(frames, key=frame_number) if len(frames) > 1 else []


def _is_stack(path: Path) -> bool:
    import tifffile

    try:
        with tifffile.TiffFile(path) as tiff:
            return tiff.pages.is_multipage or (tiff.imagej_metadata or {}).get("images", 1) > 1
    except (tifffile.TiffFileError, ValueError):
        return False
