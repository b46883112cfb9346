"""A video and its tracks, for the player."""

from threading import BoundedSemaphore
from typing import Any

from flask import abort, send_file
from pydantic import Field

from server.api import schemas
from server.api.pictures import INPUT, ByInput
from server.api.schemas import Reply
from server.auth import access
from server.results.reviewed import StoredInput, setup_of
from workers.catalogue import ANALYSES
from workers.core.data import PointSelection
from workers.core.interfaces import Player

api = schemas.blueprint("videos")

_CONVERTING = BoundedSemaphore(2)


class Frames(schemas.Request):
    first: int = Field(0, ge=0)
    last: int = Field(300, ge=0)


class OneTrack(schemas.Request):
    track: schemas.Text


@api.get(f"{INPUT}/video", responses={200: None})
def video(path: ByInput) -> Reply:
    """Get a copy of a video that browsers play: H.264, with frame n at n / 30 seconds."""
    stored, player = _recording(path)
    source = stored.source()
    with _CONVERTING:
        copy = player.playable(source)
    response = send_file(copy, "video/mp4")
    response.cache_control.private = True
    return response


@api.get(f"{INPUT}/tracks", responses={200: None})
def tracks(path: ByInput, query: Frames) -> Reply:
    """Get the points of every track from frame `first` to frame `last`, inclusive."""
    stored, player = _recording(path)
    tables = stored.tables(PointSelection(frames=range(query.first, query.last + 1)))
    return schemas.large_reply({"tracks": player.paths_in(tables)})


@api.get(f"{INPUT}/track", responses={200: None})
def track(path: ByInput, query: OneTrack) -> Reply:
    """Get one track's path, smoothed path and scores."""
    stored, player = _recording(path)
    details = player.one_track(
        stored.tables(PointSelection(track=query.track)), setup_of(stored.job)
    )
    return schemas.large_reply(details or abort(404, "There is no such track."))


def _recording(path: ByInput) -> tuple[StoredInput, Player[Any]]:
    stored = StoredInput(*access.finished_input(path.id, path.input_id))
    return stored, ANALYSES[stored.job.kind].player or abort(404, "The input is not a video.")
