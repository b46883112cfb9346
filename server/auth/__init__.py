"""User accounts, login, access to studies, and the audit log."""
