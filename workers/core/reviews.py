"""What people say about a result. It is tied to a place in a file, so that it outlives a re-run."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import dist
from typing import TYPE_CHECKING, Literal, TypeAlias

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from workers.core.types import Array

What: TypeAlias = Literal["mark", "region", "section"]
Checked: TypeAlias = Literal["unchecked", "sample-checked", "fully reviewed"]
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
    """For a mark, what tells its object from others nearby. Older marks have nothing here.

    On a slide, it is the x, y and size of the object and then of each of its neighbours. Where
    several tracks share the marked point, it is one row with the position of the track among them.
    """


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
    """The marks, gathered by the object that they are about. The latest mark's place comes last."""
    marks = [review for review in reviews if review.what == "mark"]
    earlier = defaultdict(list)
    for index, other, gap, row in _pairs(marks, [(m.x, m.y, m.size) for m in marks]):
        mark = marks[index]
        is_near = gap <= (_OVERLAPPING if mark.path else _SAME_PLACE)
        if other >= index or not is_near:
            continue
        # An earlier click may lie nearer to a neighbour, and yet be known not to have meant it.
        neighbour = _neighbour_like(mark, row)
        if not neighbour or _neighbour_like(marks[other], neighbour):
            earlier[index].append(other)

    parents = list(range(len(marks)))

    def first(index: int) -> int:
        while parents[index] != index:
            index = parents[index]
        return index

    for index in sorted(earlier):
        firsts = {first(other) for other in earlier[index]}
        # Only a mark that knows its neighbours can show that two earlier places are one.
        for joined in (index, *firsts) if marks[index].path else (index,):
            parents[joined] = min(firsts)
    gathered: dict[int, Place] = {}
    for index, mark in enumerate(marks):
        before = gathered.pop(first(index), Place(mark, {})).said
        others = {user: value for user, value in before.items() if user != mark.user}
        gathered[first(index)] = Place(mark, others | {mark.user: mark.value})
    return list(gathered.values())


def found_at(reviews: Sequence[Review], xy: "Array", sizes: "Array") -> "Array":
    """For each mark, the index of the object that it is about, or -1.

    That is the object at its place. But a click is not exact, and another run may place an object
    differently. So the marks that are left then share out the overlapping objects that are left,
    one each. A mark never goes to an object that stood beside its own when it was made.
    """
    import numpy as np

    found, taken = [-1] * len(reviews), set()
    pairs = _pairs(reviews, np.column_stack([xy, sizes]))
    for index, other, gap, row in sorted(pairs, key=lambda pair: pair[2] > _SAME_PLACE):
        mark = reviews[index]
        # A removal reaches less far, or it could remove a true neighbour that is newly found.
        reach = _OVERLAPPING if mark.path and mark.value != NOTHING else _INSIDE
        is_near = gap <= _SAME_PLACE or (gap <= reach and other not in taken)
        if found[index] < 0 and is_near and not _neighbour_like(mark, row):
            found[index] = other
            taken.add(other)
    return np.array(found, int)


def _pairs(marks: Sequence[Review], objects: "ArrayLike") -> list[tuple[int, int, float, _Circle]]:
    """The marks and objects that overlap, those most alike in place and size first.

    `objects` has rows of x, y and size. Each pair has the two indices, the distance as a share of
    the smaller size, and the object's row.
    """
    import numpy as np
    from scipy.spatial import KDTree

    own = np.reshape([(mark.x, mark.y, mark.size) for mark in marks], (-1, 3))
    rows = np.asarray(objects, float).reshape(-1, 3)
    if not len(own) or not len(rows):
        return []
    near = KDTree(rows[:, :2]).query_ball_point(own[:, :2], _OVERLAPPING * own[:, 2])
    index = np.repeat(np.arange(len(own)), [len(each) for each in near])
    other = np.concatenate(near).astype(int)
    dx, dy, dsize = (own[index] - rows[other]).T
    gaps = np.hypot(dx, dy) / np.minimum(own[index, 2], rows[other, 2]).clip(1e-9)
    order = np.argsort(dx**2 + dy**2 + (dsize / 2) ** 2, kind="stable")
    order = order[gaps[order] <= _OVERLAPPING]
    columns = index[order], other[order], gaps[order], rows[other[order]]
    return list(zip(*(column.tolist() for column in columns), strict=True))


def _neighbour_like(mark: Review, row: _Circle) -> _Circle | None:
    """The mark's neighbour that an object is most like, unless it is more like the mark's own."""
    circles, (x, y, size) = [each for each in mark.path if len(each) == 3], row
    unlike = [dist((x, y, size / 2), (each[0], each[1], each[2] / 2)) for each in circles]
    closest = unlike.index(min(unlike)) if circles else 0
    return circles[closest] if closest else None
