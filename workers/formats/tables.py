"""Read users' tables. The reader lives in `tracker`, which needs it to import tracks."""

from tracker.tables import MAX_BYTES, Table, find, read_bytes, read_table, read_text, simplified

__all__ = ["MAX_BYTES", "Table", "find", "read_bytes", "read_table", "read_text", "simplified"]
