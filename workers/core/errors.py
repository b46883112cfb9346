"""The error that a user can put right.

It is the tracker library's class, so that one `except` catches a bad video and a bad slide alike.
"""

from tracker.errors import InputError, prefix_errors

__all__ = ["InputError", "prefix_errors"]
