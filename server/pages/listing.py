"""A list that can be searched, shown a page at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from flask import request
from sqlalchemy import Select
from sqlalchemy.orm import QueryableAttribute

from server.api.schemas import Search
from server.context import reader

_ROWS = 50


@dataclass(frozen=True)
class Listing:
    rows: Sequence[Any]
    q: str
    page: int
    has_more: bool


def listing(query: Select[*tuple[Any, ...]], *search_columns: QueryableAttribute[str]) -> Listing:
    search = Search.model_validate({"q": request.args.get("q", "")})
    page = min(max(request.args.get("page", 1, int), 1), 10**6)
    paged = query.where(search.matches(*search_columns)).offset((page - 1) * _ROWS).limit(_ROWS + 1)
    rows = [row if len(row) > 1 else row[0] for row in reader().execute(paged)]
    return Listing(rows[:_ROWS], search.q, page, len(rows) > _ROWS)
