"""The images of a result's inputs, and the marks to draw on them."""

from dataclasses import dataclass
from threading import Lock

from cachetools import LRUCache, cached
from flask import Response, abort
from pydantic import BaseModel, Field

from server.api import schemas
from server.api.galleries import gallery_of
from server.api.reviews import Pixel
from server.api.schemas import Reply
from server.auth import access
from server.results.reviewed import StoredInput, setup_of
from workers.catalogue import ANALYSES
from workers.core.data import Input
from workers.core.errors import InputError
from workers.core.images import rescale
from workers.core.interfaces import CropView
from workers.core.types import Array
from workers.formats.slides import Box, Slide
from workers.reports.jpeg import as_jpeg
from workers.reports.overlays import Backdrop

api = schemas.blueprint("pictures")

INPUT = "/jobs/<int:id>/inputs/<int:input_id>"
_TILE_PX, _MOST_HALVINGS = 512, 24
_THUMBNAIL_PX, _CROP_PX = 160, 300
_SLIDES: LRUCache[object, Slide] = LRUCache(8)
_SLIDES_LOCK = Lock()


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
    size: float = Field(gt=0, le=30_000, description="The object's width in pixels.")
    view: CropView = Field(
        "plain",
        description="plain: a square around it. model: the square that the model saw. explained: "
        "that square, with what drove the decision.",
    )


@dataclass(frozen=True)
class _Pixels:
    """An input's pixels. Its open slide or its decoded picture is kept for the next request."""

    kind: str
    source: Input
    sha256: str | None
    """Part of the cache's key, since a file that is read in place may be replaced."""

    @cached(LRUCache(10**8, lambda backdrop: backdrop.image.nbytes), lock=Lock())
    def backdrop(self) -> Backdrop:
        return ANALYSES[self.kind].picture.backdrop(self.source)

    @cached(_SLIDES, lock=_SLIDES_LOCK)
    def slide(self) -> Slide:
        tiles = ANALYSES[self.kind].tiles or abort(404, "This kind of input has no tiles.")
        return tiles.open_input(self.source)

    def whole(self) -> Array:
        return self.backdrop().image

    def region(self, box: Box, downsample: float) -> Array:
        try:
            return self.slide().read(box, downsample)
        except InputError:
            with _SLIDES_LOCK:  # after one bad tile, OpenSlide fails every call on that handle
                _SLIDES.clear()
            raise


def _opened(path: ByInput) -> tuple[StoredInput, _Pixels]:
    stored = StoredInput(*access.finished_input(path.id, path.input_id))
    return stored, _Pixels(stored.job.kind, stored.source(), stored.record.sha256)


@api.get(f"{INPUT}/marks", responses={200: None})
def marks(path: ByInput) -> Reply:
    """Get the rings and paths to draw on an input, and where its picture or tiles lie."""
    stored, pixels = _opened(path)
    analysis, tables = ANALYSES[stored.job.kind], stored.tables()
    view: dict[str, float | None]
    if analysis.tiles:
        view = pixels.slide().bounds._asdict() | {"tile": _TILE_PX, "downsample": 1}
    else:
        backdrop = pixels.backdrop()
        view = {"x": backdrop.origin[0], "y": backdrop.origin[1], "downsample": backdrop.downsample}
    scales = [rows["um_per_px"].iloc[0] for rows in tables.values() if "um_per_px" in rows]
    view["mpp"] = scales[0] if scales else stored.job.parameters.get("mpp")
    if player := analysis.player:
        view |= player.timing(tables)
        tables = stored.tables(player.first_points(tables))
    return schemas.large_reply({"view": view, "marks": analysis.picture.marks(tables)})


@api.get(f"{INPUT}/crop", responses={200: None})
def crop(path: ByInput, query: Crop) -> Reply:
    """Get a square around the follicle or the cell at x, y, as JPEG."""
    stored, pixels = _opened(path)
    place = query.x, query.y, query.size
    gallery, setup = gallery_of(stored.job), setup_of(stored.job)
    return _jpeg(gallery.crop(pixels, stored.predicted(), setup, place, query.view, _CROP_PX))


@api.get(f"{INPUT}/picture", responses={200: None})
def picture(path: ByInput) -> Reply:
    """Get a photograph, a video's first frame or a slide's overview, as JPEG."""
    return _jpeg(_opened(path)[1].whole())


@api.get(f"{INPUT}/thumbnail", responses={200: None})
def thumbnail(path: ByInput) -> Reply:
    """Get a small copy of the picture."""
    image = _opened(path)[1].whole()
    return _jpeg(rescale(image, min(_THUMBNAIL_PX / max(image.shape[:2]), 1)))


@api.get(f"{INPUT}/tiles/<int:halvings>/<int:column>/<int:row>", responses={200: None})
def tile(path: ByTile) -> Reply:
    """Get a 512-pixel tile of a slide's scanned area, downsampled by 2 ** `halvings`."""
    _, pixels = _opened(path)
    bounds, side = pixels.slide().bounds, _TILE_PX * 2 ** min(path.halvings, _MOST_HALVINGS)
    corner = bounds.x + path.column * side, bounds.y + path.row * side
    box = Box(*corner, side, side).grown(0, bounds)
    if min(box.width, box.height) <= 0 or path.halvings > _MOST_HALVINGS:
        abort(404, "There is no such tile.")
    return _jpeg(pixels.region(box, 2**path.halvings))


def _jpeg(image: Array) -> Response:
    keep = {"Cache-Control": "private, max-age=3600"}
    return Response(as_jpeg(image), mimetype="image/jpeg", headers=keep)
