"""Read stored reviews. They are keyed by a file's checksum, so a changed file starts with none."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from sqlalchemy import Select, func, select
from sqlalchemy.orm import Session

from workers.core.reviews import Review
from workers.store.tables import StoredReview, User

Key = tuple[int, str]
"""A sample's id, and a file's checksum."""


def read_reviews(
    session: Session, kind: str, sample_ids: Iterable[int], only: str | None = None
) -> dict[Key, list[Review]]:
    table = StoredReview
    columns = table.what, table.value, table.x, table.y, table.size, table.frame, table.path
    query = select(table.sample_id, table.sha256, User.name, *columns).join(User).order_by(table.id)
    query = query.where(
        table.kind == kind, table.sample_id.in_(sample_ids), table.undone_at.is_(None)
    )
    reviews = defaultdict(list)
    fields: list[Any]
    for sample_id, sha256, *fields in session.execute(
        query.where(table.sha256 == only) if only else query
    ):
        reviews[sample_id, sha256].append(Review(*fields))
    return dict(reviews)


def stamps(session: Session, sample_ids: Iterable[int] | Select[int]) -> dict[tuple[int, str], str]:
    """Return, by sample id and kind, a cache key that changes whenever the reviews change.

    Undoing a review gives a new key, not the earlier one. An entry cached under the earlier key
    may include a review that arrived just after the key was read, so it must not be reused.
    """
    table = StoredReview
    counts = func.count(), func.count(table.undone_at), func.sum(table.id)
    query = select(table.sample_id, table.kind, *counts).where(table.sample_id.in_(sample_ids))
    rows = session.execute(query.group_by(table.sample_id, table.kind))
    return {
        (sample_id, kind): f"{count}-{undone}-{total}"
        for sample_id, kind, count, undone, total in rows
        if undone < count
    }
