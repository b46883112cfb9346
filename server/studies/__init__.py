"""Changes to a study: its samples, uploads and jobs."""
