"""What people say about a result. It is tied to a place in a file, so that it outlives a re-run."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, TypeAlias

if TYPE_CHECKING:
    from tracker.types import Array

What: TypeAlias = Literal["mark", "region", "section"]
Checked: TypeAlias = Literal["unchecked", "sample-checked", "fully reviewed"]

_SAME_PLACE = 0.35
"""Two things are one if they lie within this share of the smaller one's size."""


@dataclass(frozen=True)
class Review:
    """A `mark` gives the object at a place its class. A `region` says that every object in `path`
    is marked. A `section` excludes, includes, merges or splits tissue at the points in `path`."""

    user: str
    what: What
    value: str
    x: float
    y: float
    size: float
    frame: int | None = None
    path: list[list[float]] = field(default_factory=list)


Reviews: TypeAlias = Mapping[str, Sequence[Review]]
"""Each input's, by its name, oldest first."""


@dataclass(frozen=True)
class Choice:
    """A verdict that a person can give."""

    value: str
    title: str
    colour: str
    size_um: float = 0
    """If it is not 0, such an object can be added where none was found."""
    is_one_of_several: bool = False


@dataclass(frozen=True)
class Place:
    latest: Review
    said: dict[str, str]
    """Each person's last word, in the order in which they were given."""


def places(reviews: Sequence[Review]) -> list[Place]:
    """The marks, gathered by place."""
    import numpy as np
    from scipy.spatial import KDTree

    marks = [review for review in reviews if review.what == "mark"]
    xy, sizes = np.reshape([(m.x, m.y) for m in marks], (-1, 2)), np.array([m.size for m in marks])
    first = list(range(len(marks)))
    gathered = defaultdict(list)
    for index, near in enumerate(KDTree(xy).query_ball_point(xy, _SAME_PLACE * sizes)):
        for other in near:
            if other < index and np.hypot(*(xy[index] - xy[other])) <= _SAME_PLACE * sizes[other]:
                first[index] = min(first[index], first[other])
        gathered[first[index]].append(marks[index])
    found = []
    for own in gathered.values():
        said: dict[str, str] = {}
        for review in own:
            said.pop(review.user, None)
            said[review.user] = review.value
        found.append(Place(own[-1], said))
    return found


def found_at(reviews: Sequence[Review], xy: "Array", sizes: "Array") -> "Array":
    """For each review, the index of the object at its place, or -1."""
    import numpy as np
    from scipy.spatial import KDTree

    if not len(reviews) or not len(xy):
        return np.full(len(reviews), -1)
    distance, nearest = KDTree(xy).query(np.array([(review.x, review.y) for review in reviews]))
    reach = _SAME_PLACE * np.minimum(sizes[nearest], [review.size for review in reviews])
    return np.where(distance <= reach, nearest, -1)
