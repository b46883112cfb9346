"""Correct a result. Reviews are kept beside the predictions, with their author and time."""

from dataclasses import asdict
from datetime import timedelta
from functools import cache
from typing import Annotated, Self
from uuid import uuid4

from flask import abort
from pydantic import BaseModel, Field, FiniteFloat, model_validator
from sqlalchemy import insert, select, update

from server.api import schemas
from server.api.schemas import ById, Reply, reply
from server.auth import access, audit
from server.context import lab, reader, user
from server.results import reviewed
from workers.catalogue import ANALYSES
from workers.core.reviews import Choice, Review, What
from workers.store.tables import Job, JobInput, StoredReview, User, utc_now

api = schemas.blueprint("reviews")

Pixel = Annotated[FiniteFloat, Field(ge=-1e8, le=1e8)]
_POINTS = {"exclude": 1, "include": 1, "merge": 2, "split": 2}
_ONE_SITTING = timedelta(minutes=30)


class NewReview(schemas.Request):
    key: str = Field(
        default_factory=lambda: uuid4().hex,
        pattern=r"^[\w-]{8,64}$",
        description="Your name for it. Sending it twice stores it once, and undoing needs it.",
    )
    input_id: schemas.Id
    what: What = Field(
        "mark",
        description="A mark classes the object at x, y. For slides, a region says that all in its "
        "path is marked, and a section is changed at the points of its path.",
    )
    value: str = Field(
        "", max_length=600, description="A class; or exclude, include, merge, split."
    )
    x: Pixel = 0
    y: Pixel = 0
    size: Annotated[Pixel, Field(ge=0)] = Field(0, description="The object's width in pixels.")
    frame: Annotated[int, Field(ge=-(2**31), lt=2**31)] | None = None
    track: Annotated[str, Field(max_length=1000)] | None = Field(
        None, description="The track's name. It is needed if several are at x, y in that frame."
    )
    path: list[tuple[Pixel, Pixel]] = Field([], max_length=20_000)

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.what == "mark" and not self.size:
            raise ValueError("A mark needs its size")
        if self.what == "region" and len(self.path) < 3:
            raise ValueError("A region needs a path of three points or more")
        if self.what == "section" and _POINTS.get(self.value) != len(set(self.path)):
            raise ValueError("Exclude and include need one point; merge and split need two")
        return self


class NewReviews(schemas.Request):
    reviews: list[NewReview] = Field(max_length=1000)


class ReviewRecord(schemas.Record):
    key: str
    author: str
    sha256: str
    what: What
    value: str
    x: float
    y: float
    frame: int | None
    created_at: schemas.Time
    undone_at: schemas.Time | None


class Reviews(BaseModel):
    reviews: list[ReviewRecord]


class ByKey(ById):
    key: str


def choices(job: Job) -> list[Choice]:
    return ANALYSES[job.kind].reviewing.choices(reviewed.setup_of(job))


@api.get("/jobs/<int:id>/reviews", responses={200: Reviews})
def list_reviews(path: ById, query: schemas.Page) -> Reply:
    """List the reviews of the job's sample, also those that were undone."""
    job, table = access.get(Job, path.id), StoredReview
    own = select(*table.__table__.c, User.name.label("author")).join(User)
    own = own.where(
        table.sample_id == job.sample_id, table.kind == job.kind, table.id < query.before
    )
    found = reader().execute(own.order_by(table.id.desc()).limit(query.limit)).all()
    return reply(Reviews.model_validate({"reviews": found}))


@api.post("/jobs/<int:id>/reviews", responses={204: None})
def add_reviews(path: ById, body: NewReviews) -> Reply:
    """Add reviews, in order. The job's figures and downloads follow at once."""
    job = access.get(Job, path.id)
    if not reviewed.is_reviewable(job):
        abort(409, "Only a finished analysis of a sample can be reviewed.")
    allowed, result = choices(job), cache(access.result)
    news = list({new.key: new for new in body.reviews}.values())
    for new in news:
        _check(new, job, allowed)
    waiting: list[tuple[str, JobInput, Review]] = []
    placer = cache(
        lambda used: ANALYSES[job.kind].reviewing.placer(reviewed.StoredInput(job, used))
    )
    for new in news:
        _, used = result(job.id, new.input_id)
        corners = [] if new.what == "mark" else [list(point) for point in new.path]
        review = Review(
            user().name, new.what, new.value, new.x, new.y, new.size, new.frame, corners
        )
        if new.what == "region":
            _store(job, waiting)  # what is confirmed depends on the reviews before it
            waiting = []
            placer.cache_clear()
        waiting += [(new.key, used, each) for each in placer(used).place(review, new.track)]
    _store(job, waiting)
    return "", 204


@api.delete("/jobs/<int:id>/reviews/<key>", responses={204: None})
def undo_review(path: ByKey) -> Reply:
    """Undo one of your own reviews. It stays in the record, but no longer counts."""
    job, table = access.get(Job, path.id), StoredReview
    own = (
        (table.sample_id == job.sample_id) & (table.key == path.key) & (table.user_id == user().id)
    )
    with lab().database.write() as session:
        if not path.key.isprintable() or not session.scalar(select(table.id).where(own).limit(1)):
            abort(404, "You have no such review.")
        session.execute(
            update(table).where(own, table.undone_at.is_(None)).values(undone_at=utc_now())
        )
    return "", 204


def _check(new: NewReview, job: Job, allowed: list[Choice]) -> None:
    analysis, several = ANALYSES[job.kind], {c.value for c in allowed if c.is_one_of_several}
    if new.what not in analysis.review_kinds:
        abort(422, f"A review of {analysis.input_noun} cannot be a {new.what}.")
    is_known = new.value in {c.value for c in allowed} or set(new.value.split("; ")) <= several
    if new.what == "mark" and not is_known:
        abort(422, f"The value must be one of {', '.join(c.value for c in allowed)}.")


def _store(job: Job, reviews: list[tuple[str, JobInput, Review]]) -> None:
    table = StoredReview
    own = (table.sample_id == job.sample_id) & (table.user_id == user().id)
    shared = {"sample_id": job.sample_id, "user_id": user().id, "kind": job.kind}
    with lab().database.write() as session:
        sent = set(
            session.scalars(select(table.key).where(own, table.key.in_({r[0] for r in reviews})))
        )
        rows = [
            {name: value for name, value in asdict(review).items() if name != "user"}
            | shared
            | {"key": key, "file_id": used.file_id, "sha256": used.sha256}
            for key, used, review in reviews
            if key not in sent
        ]
        if not rows:
            return
        last = session.scalar(
            select(table.created_at).where(own).order_by(table.id.desc()).limit(1)
        )
        if not last or utc_now() - last > _ONE_SITTING:
            audit.record(session, "reviewed", job)
        session.execute(insert(table), rows)
