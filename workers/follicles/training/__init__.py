"""Train and evaluate follicle models."""
