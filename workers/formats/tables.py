"""The one reader of users' tables. The tracker library holds it, as it imports tracks with it."""

from tracker.tables import MAX_BYTES, Table, find, read_bytes, read_table, read_text, simplified

__all__ = ["MAX_BYTES", "Table", "find", "read_bytes", "read_table", "read_text", "simplified"]
