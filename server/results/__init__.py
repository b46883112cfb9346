"""Results as they stand now: reviewed, checked and compared."""
