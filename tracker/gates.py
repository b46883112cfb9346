"""Published thresholds of VCL, LIN and ALH (gates) that define hyperactivated sperm."""

from dataclasses import dataclass

from tracker.kinematics import Kinematics

GATE_FPS = (54, 66)
"""The gates were set at 60 frames a second, and VCL changes with the rate."""


@dataclass(frozen=True)
class Gate:
    min_vcl: float
    max_lin: float
    min_alh: float = 0

    def passes(self, scores: Kinematics) -> bool:
        fast, wide = scores.vcl >= self.min_vcl, scores.alh >= self.min_alh
        return fast and wide and scores.lin <= self.max_lin


_GATES = {"mouse": Gate(271, 50), "human": Gate(150, 50, 7)}


def published_gate(species: str, fps: float) -> Gate | None:
    return _GATES.get(species) if GATE_FPS[0] <= fps <= GATE_FPS[1] else None
