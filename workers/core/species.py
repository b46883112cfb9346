"""The sizes and speeds that an analysis expects of each species."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Species:
    """Typical values. Most only set the working scale and the search range."""

    primordial_diameter_um: float
    """Near the low end of the range, because the detector copes better with oversized follicles."""
    oocyte_nucleus_um: float
    """The diameter of the nucleus in a primordial follicle."""
    head_length_um: float
    top_speed_um_s: float


SPECIES = {
    "mouse": Species(18, 9, 8.0, 600),
    "rat": Species(21, 10, 12.0, 600),
    "cat": Species(35, 18, 4.5, 400),
    "macaque": Species(34, 17, 5.5, 450),
    "human": Species(35, 19, 4.5, 350),
}
