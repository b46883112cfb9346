"""Rebuild the detector of swimming heads."""
