"""Train and evaluate morphology models."""
