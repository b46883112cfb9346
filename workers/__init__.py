"""The analyses, and the queue and database that run them."""

__version__ = "0.4.0"
