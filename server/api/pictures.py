"""The images and marks that a result is checked on."""

from functools import lru_cache
from threading import Lock

import numpy as np
from cachetools import LRUCache, cached
from flask import Response, abort
from pydantic import BaseModel, Field

from server.api import schemas
from server.api.reviews import Pixel
from server.api.schemas import Reply
from server.auth import access
from server.results import reviewed, sources
from workers.catalogue import ANALYSES
from workers.core.analysis import Input, Tables
from workers.core.errors import InputError
from workers.core.images import rescale, resize
from workers.core.types import Array
from workers.formats.slide_conversion import open_slide
from workers.formats.slides import Box, Slide
from workers.morphology.contact_sheets import portrait
from workers.morphology.shapes_as_text import Explanation
from workers.motility.picture import MOST_IMPORTED, TRAIL_S
from workers.reports.jpeg import as_jpeg
from workers.reports.overlays import Backdrop
from workers.store import points
from workers.store.tables import Job, JobInput

api = schemas.blueprint("pictures")

INPUT = "/jobs/<int:id>/inputs/<int:input_id>"
_TILE_PX = 512
_THUMBNAIL_PX, _CROP_PX = 160, 300


class ByInput(BaseModel):
    id: int
    input_id: int


class ByTile(ByInput):
    halvings: int
    column: int
    row: int


class Crop(schemas.Request):
    x: Pixel
    y: Pixel
    side: float = Field(ge=1, le=100_000)
    angle: float = Field(0, ge=-720, le=720, description="For photographs, in degrees.")
    heat: str = Field("0", pattern=r"^[0-9a-f]{1,1024}$", description="The end of an explanation.")
    explained: bool = False


@api.get(f"{INPUT}/marks", responses={200: None})
def marks(path: ByInput) -> Reply:
    """Get the rings and paths to draw on an input, and where its picture or tiles lie."""
    job, used = access.result(path.id, path.input_id)
    analysis, source = ANALYSES[job.kind], sources.readable(used)
    tables = _first_paths(job, used) if analysis.moving else reviewed.rows_of(job, used)
    view: dict[str, float | None]
    if analysis.zoomable:
        view = _slide(source, used.sha256).bounds._asdict() | {"tile": _TILE_PX, "downsample": 1}
    else:
        shown = _backdrop(job.kind, source, used.sha256)
        view = {"x": shown.origin[0], "y": shown.origin[1], "downsample": shown.downsample}
    scales = [rows["um_per_px"].iloc[0] for rows in tables.values() if "um_per_px" in rows]
    view["mpp"] = scales[0] if scales else job.parameters["mpp"]
    if analysis.moving and tables["videos"]["head_px"].notna().all():
        view |= {name: float(tables["videos"][name].iloc[0]) for name in ("frames", "fps")}
    return schemas.large_reply({"view": view, "marks": analysis.picture.marks(tables)})


@api.get(f"{INPUT}/crop", responses={200: None})
def crop(path: ByInput, query: Crop) -> Reply:
    """Get a square around a follicle or a cell, as JPEG."""
    job, used = access.result(path.id, path.input_id)
    source, xy = sources.readable(used), np.array([query.x, query.y])
    if ANALYSES[job.kind].zoomable:
        image = _read(
            source, used.sha256, Box.around(xy, query.side), max(query.side / _CROP_PX, 1)
        )
        return _jpeg(resize(image, _CROP_PX, _CROP_PX))
    image = _backdrop(job.kind, source, used.sha256).image
    if query.side > 2 * max(image.shape) + 200 or len(query.heat) ** 0.5 % 1:
        abort(422, "The side is too long, or the explanation is not a square.")
    seen = Explanation.read(f"{query.x} {query.y} {query.angle} {query.side} {query.heat}")
    return _jpeg(portrait(image, seen, _CROP_PX, query.explained))


@api.get(f"{INPUT}/picture", responses={200: None})
def picture(path: ByInput) -> Reply:
    """Get a photograph, a video's first frame or a slide's overview, as JPEG."""
    job, used = access.result(path.id, path.input_id)
    return _jpeg(_backdrop(job.kind, sources.readable(used), used.sha256).image)


@api.get(f"{INPUT}/thumbnail", responses={200: None})
def thumbnail(path: ByInput) -> Reply:
    """Get a small copy of the picture."""
    job, used = access.result(path.id, path.input_id)
    image = _backdrop(job.kind, sources.readable(used), used.sha256).image
    return _jpeg(rescale(image, min(_THUMBNAIL_PX / max(image.shape[:2]), 1)))


@api.get(f"{INPUT}/tiles/<int:halvings>/<int:column>/<int:row>", responses={200: None})
def tile(path: ByTile) -> Reply:
    """Get a tile of a slide's scanned area, halved in size that many times."""
    job, used = access.result(path.id, path.input_id)
    if not ANALYSES[job.kind].zoomable or path.halvings > 24:
        abort(404, "There is no such tile.")
    source = sources.readable(used)
    slide, side = _slide(source, used.sha256), _TILE_PX * 2**path.halvings
    corner = slide.bounds.x + path.column * side, slide.bounds.y + path.row * side
    box = Box(*corner, side, side).grown(0, slide.bounds)
    if min(box.width, box.height) <= 0:
        abort(404, "There is no such tile.")
    return _jpeg(_read(source, used.sha256, box, 2**path.halvings))


def _first_paths(job: Job, used: JobInput) -> Tables:
    """A recording's rows, with no more points than its marks show."""
    if reviewed.rows_of(job, used)["videos"]["head_px"].notna().all():
        return reviewed.with_points(job, used, points.until(TRAIL_S))
    return reviewed.with_points(job, used, points.of_first_tracks(job.id, used.name, MOST_IMPORTED))


def _read(source: Input, sha256: str | None, box: Box, downsample: float) -> Array:
    try:
        return _slide(source, sha256).read(box, downsample)
    except InputError:
        _slide.cache_clear()  # after one bad tile, OpenSlide fails every call on that handle
        raise


@cached(LRUCache(10**8, lambda shown: shown.image.nbytes), lock=Lock())
def _backdrop(kind: str, source: Input, _sha256: str | None) -> Backdrop:
    return ANALYSES[kind].picture.backdrop(source)


@lru_cache(maxsize=8)
def _slide(source: Input, _sha256: str | None) -> Slide:
    """The checksum is in the key, since a file that is read in place may be replaced."""
    return open_slide(source.path, source.cache)


def _jpeg(image: Array) -> Response:
    keep = {"Cache-Control": "private, max-age=3600"}
    return Response(as_jpeg(image), mimetype="image/jpeg", headers=keep)
