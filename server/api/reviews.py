"""Correct a result. Reviews are kept beside the predictions, with their author and time."""

from dataclasses import asdict
from datetime import timedelta
from functools import cache
from typing import Annotated, Self
from uuid import uuid4

from flask import abort
from pydantic import BaseModel, Field, FiniteFloat, model_validator
from sqlalchemy import ColumnElement, func, insert, select, update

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
_POINTS_NEEDED = {"exclude": 1, "include": 1, "merge": 2, "split": 2}
_ONE_SITTING = timedelta(minutes=30)


class NewReview(schemas.Request):
    key: str = Field(
        default_factory=lambda: uuid4().hex,
        pattern=r"^[\w-]{8,64}$",
        description="An id of your choice, by which to undo it. A repeated key is ignored.",
    )
    input_id: schemas.Id
    what: What = Field(
        "mark",
        description="A `mark` gives the object at x, y a class. On slides, a `region` declares "
        "that every follicle within `path` is marked, and a `section` edits the tissue at `path`.",
    )
    value: str = Field("", max_length=600, description="A class, exclude, include, merge or split.")
    x: Pixel = 0
    y: Pixel = 0
    size: Annotated[Pixel, Field(ge=0)] = Field(0, description="The object's width in pixels.")
    frame: Annotated[int, Field(ge=-(2**31), lt=2**31)] | None = None
    track: Annotated[str, Field(max_length=1000)] | None = Field(
        None, description="The track's name. It is needed if several are at x, y in that frame."
    )
    path: list[tuple[Pixel, Pixel]] = Field([], max_length=20_000)

    @model_validator(mode="after")
    def _has_required_fields(self) -> Self:
        if self.what == "mark" and not self.size:
            raise ValueError("A mark needs its size")
        if self.what == "region" and len(self.path) < 3:
            raise ValueError("A region needs a path of three points or more")
        needed = _POINTS_NEEDED.get(self.value)
        if self.what == "section" and not needed == len(self.path) == len(set(self.path)):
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
    rows = select(*table.__table__.c, User.name.label("author")).join(User)
    rows = rows.where(table.sample_id == job.sample_id, table.kind == job.kind)
    rows = rows.where(table.id < query.before)
    reviews = reader().execute(rows.order_by(table.id.desc()).limit(query.limit)).all()
    return reply(Reviews.model_validate({"reviews": reviews}))


@api.post("/jobs/<int:id>/reviews", responses={204: None})
def add_reviews(path: ById, body: NewReviews) -> Reply:
    """Add reviews, in order. The job's figures and downloads follow at once."""
    job = access.get(Job, path.id)
    if not reviewed.is_reviewable(job):
        abort(409, "Only a finished analysis of a sample can be reviewed.")
    allowed, find_input = choices(job), cache(access.finished_input)
    distinct = {new.key: new for new in body.reviews}.values()
    for new in distinct:
        _validate(new, job, allowed)
    pending: list[tuple[str, JobInput, Review]] = []
    reviewing, author = ANALYSES[job.kind].reviewing, user().name
    placer = cache(lambda source: reviewing.placer(reviewed.StoredInput(job, source)))
    for new in distinct:
        _, source = find_input(job.id, new.input_id)
        corners = [] if new.what == "mark" else [list(point) for point in new.path]
        review = Review(author, new.what, new.value, new.x, new.y, new.size, new.frame, corners)
        if new.what == "region":
            _store(job, pending)  # which follicles a region confirms depends on earlier reviews
            pending = []
            placer.cache_clear()
        pending += [(new.key, source, placed) for placed in placer(source).place(review, new.track)]
    _store(job, pending)
    return "", 204


@api.delete("/jobs/<int:id>/reviews/<key>", responses={204: None})
def undo_review(path: ByKey) -> Reply:
    """Undo one of your own reviews. It stays in the record, but no longer counts."""
    job, table, now = access.get(Job, path.id), StoredReview, utc_now()
    mine = _by_this_user(job) & (table.key == path.key)
    with lab().database.write() as session:
        if not path.key.isprintable() or not session.scalar(select(table.id).where(mine).limit(1)):
            abort(404, "You have no such review.")
        session.execute(update(table).where(mine).filter_by(undone_at=None).values(undone_at=now))
    return "", 204


def _by_this_user(job: Job) -> ColumnElement[bool]:
    return (StoredReview.sample_id == job.sample_id) & (StoredReview.user_id == user().id)


def _validate(new: NewReview, job: Job, allowed: list[Choice]) -> None:
    analysis, several = ANALYSES[job.kind], {c.value for c in allowed if c.is_one_of_several}
    if new.what not in analysis.review_kinds:
        abort(422, f"A review of {analysis.input_noun} cannot be a {new.what}.")
    is_known = new.value in {c.value for c in allowed} or set(new.value.split("; ")) <= several
    if new.what == "mark" and not is_known:
        abort(422, f"The value must be one of {', '.join(c.value for c in allowed)}.")


def _store(job: Job, reviews: list[tuple[str, JobInput, Review]]) -> None:
    table, mine = StoredReview, _by_this_user(job)
    shared = {"sample_id": job.sample_id, "user_id": user().id, "kind": job.kind}
    with lab().database.write() as session:
        keys = {key for key, _, _ in reviews}
        sent = set(session.scalars(select(table.key).where(mine, table.key.in_(keys))))
        rows = [
            {name: value for name, value in asdict(review).items() if name != "user"}
            | shared
            | {"key": key, "file_id": source.file_id, "sha256": source.sha256}
            for key, source, review in reviews
            if key not in sent
        ]
        if not rows:
            return
        last = session.scalar(select(func.max(table.created_at)).where(mine))
        if not last or utc_now() - last > _ONE_SITTING:
            audit.record(session, "reviewed", job)
        session.execute(insert(table), rows)
