"""A video and its tracks, for the player."""

from threading import BoundedSemaphore

from flask import abort, send_file
from pydantic import Field

from server.api import schemas
from server.api.pictures import INPUT, ByInput
from server.api.schemas import Reply
from server.auth import access
from server.results import reviewed, sources
from workers.catalogue import ANALYSES
from workers.motility.playback import one_track, paths_in, playable
from workers.store import points
from workers.store.tables import Job, JobInput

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
    _, used = _tracked(path)
    source = sources.readable(used)
    with _CONVERTING:
        copy = playable(source)
    response = send_file(copy, "video/mp4")
    response.cache_control.private = True
    return response


@api.get(f"{INPUT}/tracks", responses={200: None})
def tracks(path: ByInput, query: Frames) -> Reply:
    """Get each track's points in some frames."""
    tables = reviewed.with_points(*_tracked(path), points.between(query.first, query.last))
    return schemas.large_reply({"tracks": paths_in(tables)})


@api.get(f"{INPUT}/track", responses={200: None})
def track(path: ByInput, query: OneTrack) -> Reply:
    """Get one track's path, smoothed path and scores."""
    job, used = _tracked(path)
    tables = reviewed.with_points(job, used, points.of_track(query.track))
    found = one_track(tables, query.track, job.parameters["smoothing"])
    return schemas.large_reply(found or abort(404, "There is no such track."))


def _tracked(path: ByInput) -> tuple[Job, JobInput]:
    job, used = access.result(path.id, path.input_id)
    return (job, used) if ANALYSES[job.kind].moving else abort(404, "The input is not a video.")
