"""The file behind a result, which may have been removed since the result was made."""

from werkzeug.exceptions import Conflict

from server.context import lab
from workers.analysis import Input
from workers.store.tables import JobInput


def source_of(used: JobInput) -> Input:
    """The input's file. Its `problem` is set if it can no longer be read as it was analysed."""
    return lab().disk.input(used)


def readable(used: JobInput) -> Input:
    """The input's file, for a route that cannot answer without its pixels."""
    if not (source := source_of(used)).path.is_file():
        raise Conflict(f"{used.name} is no longer there. The figures and tables stand without it.")
    return source
