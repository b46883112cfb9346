"""The sizes and speeds that an analysis expects of each species."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Species:
    """Typical values. They set the working scale and search range, and are never reported."""

    primordial_diameter_um: float
    head_length_um: float
    top_speed_um_s: float


SPECIES = {
    "mouse": Species(18, 8.0, 600),
    "rat": Species(21, 12.0, 600),
    "cat": Species(40, 4.5, 400),
    "macaque": Species(37, 5.5, 450),
    "human": Species(40, 4.5, 350),
}
