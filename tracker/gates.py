"""Published gates for hyperactivated sperm."""

from dataclasses import dataclass

from tracker.kinematics import Kinematics

GATE_FPS = (54, 66)
"""The gates were set at 60 frames a second, and VCL changes with the rate."""


@dataclass(frozen=True)
class Gate:
    least_vcl: float
    most_lin: float
    least_alh: float = 0

    def passes(self, scores: Kinematics) -> bool:
        fast, wide = scores.vcl >= self.least_vcl, scores.alh >= self.least_alh
        return fast and wide and scores.lin <= self.most_lin


_GATES = {"mouse": Gate(271, 50), "human": Gate(150, 50, 7)}


def published_gate(species: str, fps: float) -> Gate | None:
    return _GATES.get(species) if GATE_FPS[0] <= fps <= GATE_FPS[1] else None
