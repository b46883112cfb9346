"""What every analysis shares. It imports nothing else from `workers`."""
