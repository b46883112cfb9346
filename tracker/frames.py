"""Recognise a video that was saved as numbered images."""

import re
from pathlib import Path

STILLS = frozenset({".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff"})
_LAST_NUMBER = re.compile(r"(.*?)(\d+)(\D*)")


def frame_number(path: Path) -> int:
    return int(re.findall(r"\d+", path.stem)[-1])


def numbered_frames(path: Path) -> list[Path]:
    """List, in order, the images named like `path` but for the last number. A stack gives none."""
    parts = _LAST_NUMBER.fullmatch(path.stem)
    if not parts or path.suffix.lower() not in STILLS or not path.is_file() or _is_stack(path):
        return []
    pattern = re.compile(rf"{re.escape(parts[1])}\d+{re.escape(parts[3] + path.suffix)}", re.I)
    frames = [other for other in path.parent.iterdir() if pattern.fullmatch(other.name)]
    return sorted(frames, key=frame_number) if len(frames) > 1 else []


def _is_stack(path: Path) -> bool:
    import tifffile

    try:
        with tifffile.TiffFile(path) as tiff:
            return tiff.pages.is_multipage or (tiff.imagej_metadata or {}).get("images", 1) > 1
    except (tifffile.TiffFileError, ValueError):
        return False
