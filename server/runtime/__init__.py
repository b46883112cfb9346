"""The server's processes and their health."""
