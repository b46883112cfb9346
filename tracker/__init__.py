"""Frames, linking and kinematics for swimming cells. A plain library: bring your own detector."""
