"""People's corrections of a result. Each is tied to a place in a file, so it outlives a re-run."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import dist
from typing import TYPE_CHECKING, Literal, TypeAlias

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from workers.core.types import Array

What: TypeAlias = Literal["mark", "region", "section"]
ReviewStatus: TypeAlias = Literal["unchecked", "sample-checked", "fully reviewed"]
_Circle: TypeAlias = Sequence[float]
"""The x, y and diameter of an object."""

NOTHING = "none"
"""The value of a mark which says that there is no object at its place."""

# Distances between two centres, as shares of the smaller object's diameter.
_SAME_PLACE = 0.35
_INSIDE = 0.5
"""Each centre lies inside the other object."""
_OVERLAPPING = 1
"""Two separate objects cannot be any closer than this."""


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
    """For a mark, this tells its object apart from others nearby. It may be empty.

    On a slide, it is the x, y and size of the object and then of each of its neighbours. Where
    several tracks share the marked point, it is one row with the position of the track among them.
    """


Reviews: TypeAlias = Mapping[str, Sequence[Review]]
"""The reviews of each input, oldest first, by the input's name."""


@dataclass(frozen=True)
class Choice:
    """A verdict that a person can give."""

    value: str
    title: str
    colour: str
    size_um: float = 0
    """The diameter of an object that a person adds with this verdict. With 0, none can be added."""
    is_one_of_several: bool = False


@dataclass(frozen=True)
class Place:
    latest: Review
    said: dict[str, str]
    """Each reviewer's latest verdict, by their name, oldest first."""


def group_marks(reviews: Sequence[Review]) -> list[Place]:
    """Group the marks by the object that they refer to. The most recently marked comes last."""
    marks = [review for review in reviews if review.what == "mark"]
    earlier = defaultdict(list)
    for index, other, gap, circle in _overlapping_pairs(marks, [(m.x, m.y, m.size) for m in marks]):
        mark = marks[index]
        is_near = gap <= (_OVERLAPPING if mark.path else _SAME_PLACE)
        if other >= index or not is_near:
            continue
        # An earlier click may lie nearer to a neighbour, and yet be known not to have meant it.
        neighbour = _neighbour_like(mark, circle)
        if not neighbour or _neighbour_like(marks[other], neighbour):
            earlier[index].append(other)

    parents = list(range(len(marks)))

    def root(index: int) -> int:
        while parents[index] != index:
            index = parents[index]
        return index

    for index in sorted(earlier):
        roots = {root(other) for other in earlier[index]}
        # Only a mark that knows its neighbours can show that two earlier places are one.
        for joined in (index, *roots) if marks[index].path else (index,):
            parents[joined] = min(roots)
    by_root: dict[int, Place] = {}
    for index, mark in enumerate(marks):
        before = by_root.pop(root(index), Place(mark, {})).said
        others = {user: value for user, value in before.items() if user != mark.user}
        by_root[root(index)] = Place(mark, others | {mark.user: mark.value})
    return list(by_root.values())


def match_marks(reviews: Sequence[Review], xy: "Array", sizes: "Array") -> "Array":
    """For each mark, the index of the object that it refers to, or -1.

    A mark first takes the object at its place. A click is not exact, and another run may place an
    object differently, so each remaining mark then takes one remaining object that overlaps it. A
    mark never takes an object that it recorded as a neighbour.
    """
    import numpy as np

    matches, taken = [-1] * len(reviews), set()
    pairs = _overlapping_pairs(reviews, np.column_stack([xy, sizes]))
    for index, other, gap, circle in sorted(pairs, key=lambda pair: pair[2] > _SAME_PLACE):
        mark = reviews[index]
        # A removal reaches less far, or it could remove a true neighbour that is newly found.
        reach = _OVERLAPPING if mark.path and mark.value != NOTHING else _INSIDE
        is_near = gap <= _SAME_PLACE or (gap <= reach and other not in taken)
        if matches[index] < 0 and is_near and not _neighbour_like(mark, circle):
            matches[index] = other
            taken.add(other)
    return np.array(matches, int)


def _overlapping_pairs(
    marks: Sequence[Review], objects: "ArrayLike"
) -> list[tuple[int, int, float, _Circle]]:
    """Every overlapping pair of a mark and an object, the most alike in place and size first.

    `objects` has rows of x, y and size. A pair holds the two indices, their distance as a fraction
    of the smaller size, and the object's row.
    """
    import numpy as np
    from scipy.spatial import KDTree

    circles = np.reshape([(mark.x, mark.y, mark.size) for mark in marks], (-1, 3))
    rows = np.asarray(objects, float).reshape(-1, 3)
    if not len(circles) or not len(rows):
        return []
    near = KDTree(rows[:, :2]).query_ball_point(circles[:, :2], _OVERLAPPING * circles[:, 2])
    index = np.repeat(np.arange(len(circles)), [len(indices) for indices in near])
    other = np.concatenate(near).astype(int)
    dx, dy, dsize = (circles[index] - rows[other]).T
    gaps = np.hypot(dx, dy) / np.minimum(circles[index, 2], rows[other, 2]).clip(1e-9)
    order = np.argsort(dx**2 + dy**2 + (dsize / 2) ** 2, kind="stable")
    order = order[gaps[order] <= _OVERLAPPING]
    columns = index[order], other[order], gaps[order], rows[other[order]]
    return list(zip(*(column.tolist() for column in columns), strict=True))


def _neighbour_like(mark: Review, circle: _Circle) -> _Circle | None:
    """The recorded neighbour that `circle` is most like, or None if that is the marked object."""
    circles, (x, y, size) = [c for c in mark.path if len(c) == 3], circle
    distances = [dist((x, y, size / 2), (c[0], c[1], c[2] / 2)) for c in circles]
    closest = distances.index(min(distances)) if circles else 0
    return circles[closest] if closest else None
