"""The error for an input that the user can correct."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(Exception):
    """An input cannot be used. The message gives the cause, then the remedy.

    It leaves out the file's name, which the caller knows as the user typed it.
    """


class NamedInputError(InputError):
    """The message already starts with the file's name."""


@contextmanager
def prefix_errors(name: str) -> Iterator[None]:
    """Put a file's name in front of the errors that it causes."""
    try:
        yield
    except NamedInputError:
        raise
    except InputError as error:
        raise NamedInputError(f"{name}: {error}") from error
