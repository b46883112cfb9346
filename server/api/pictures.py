"""The images and marks that a result is checked on. Image libraries load on first use."""

from functools import lru_cache
from typing import TYPE_CHECKING

from flask import Response, abort
from pydantic import BaseModel

from server import access
from server.api import schemas
from server.api.schemas import Reply
from server.context import lab, reader
from tracker.errors import InputError
from workers.analysis import Input
from workers.catalogue import ANALYSES

if TYPE_CHECKING:
    from tracker.types import Array
    from workers.formats.slides import Slide

api = schemas.blueprint("pictures")

_INPUT = "/jobs/<int:id>/inputs/<int:input_id>"
_TILE_PX = 512
_THUMBNAIL_PX = 160


class ByInput(BaseModel):
    id: int
    input_id: int


class ByTile(ByInput):
    halvings: int
    column: int
    row: int


@api.get(f"{_INPUT}/marks", responses={200: None})
def marks(path: ByInput) -> Reply:
    """Get the rings and paths to draw on an input, and where its picture or tiles lie."""
    from workers.store.rows import read_rows

    job, used = access.result(path.id, path.input_id)
    analysis, source = ANALYSES[job.kind], lab().disk.input(used)
    tables = read_rows(reader(), analysis, job.id, used.name)
    if analysis.zoomable:
        view = _slide(source).bounds._asdict() | {"tile": _TILE_PX, "downsample": 1}
    else:
        shown = analysis.picture.backdrop(source)
        view = dict(zip("xy", shown.origin, strict=True)) | {"downsample": shown.downsample}
    scales = [rows["um_per_px"].iloc[0] for rows in tables.values() if "um_per_px" in rows]
    view["mpp"] = scales[0] if scales else job.parameters["mpp"]
    return {"view": view, "marks": [vars(mark) for mark in analysis.picture.marks(tables)]}


@api.get(f"{_INPUT}/picture", responses={200: None})
def picture(path: ByInput) -> Reply:
    """Get a photograph, a video's first frame or a slide's overview, as JPEG."""
    job, used = access.result(path.id, path.input_id)
    return _jpeg(ANALYSES[job.kind].picture.backdrop(lab().disk.input(used)).image)


@api.get(f"{_INPUT}/thumbnail", responses={200: None})
def thumbnail(path: ByInput) -> Reply:
    """Get a small copy of the picture."""
    from workers.formats.images import rescale

    job, used = access.result(path.id, path.input_id)
    image = ANALYSES[job.kind].picture.backdrop(lab().disk.input(used)).image
    return _jpeg(rescale(image, min(_THUMBNAIL_PX / max(image.shape[:2]), 1)))


@api.get(f"{_INPUT}/tiles/<int:halvings>/<int:column>/<int:row>", responses={200: None})
def tile(path: ByTile) -> Reply:
    """Get a tile of a slide's scanned area, halved in size that many times."""
    from workers.formats.slides import Box

    job, used = access.result(path.id, path.input_id)
    if not ANALYSES[job.kind].zoomable or path.halvings > 24:
        abort(404, "There is no such tile.")
    slide, side = _slide(lab().disk.input(used)), _TILE_PX * 2**path.halvings
    corner = slide.bounds.x + path.column * side, slide.bounds.y + path.row * side
    box = Box(*corner, side, side).grown(0, slide.bounds)
    if min(box.width, box.height) <= 0:
        abort(404, "There is no such tile.")
    try:
        return _jpeg(slide.read(box, 2**path.halvings))
    except InputError:
        _slide.cache_clear()  # after one bad tile, OpenSlide fails every call on that handle
        raise


@lru_cache(maxsize=8)
def _slide(source: Input) -> "Slide":
    from workers.formats.slide_conversion import open_slide

    return open_slide(source.path, source.cache)


def _jpeg(image: "Array") -> Response:
    from workers.formats.images import as_jpeg

    keep = {"Cache-Control": "private, max-age=3600"}
    return Response(as_jpeg(image), mimetype="image/jpeg", headers=keep)
