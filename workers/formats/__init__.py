"""Readers of slides, photographs, tables and zips."""
