"""Training of networks, which no analysis needs in order to run."""
