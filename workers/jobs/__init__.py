"""Jobs and their parts. The database is the record; the broker only wakes workers."""
