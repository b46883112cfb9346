"""The error that a user can put right."""


class InputError(Exception):
    """An input cannot be used. The message gives the cause, then the remedy.

    It leaves out the file's name, which the caller knows as the user typed it.
    """
