"""Classified heads, drawn on the photograph."""

from workers.analysis import Input, Tables
from workers.formats.images import read_image
from workers.formats.overlays import GREEN, ORANGE, SKY, WHITE, YELLOW, Backdrop, Mark

CAPTION = "Each ring is a head. Cells that overlap or are cut by the edge are set aside."
_COLOURS = {"normal": SKY, "tapered": YELLOW, "pyriform": GREEN, "non-sperm": GREEN}


def backdrop(source: Input) -> Backdrop:
    return Backdrop(read_image(source.path))


def marks(tables: Tables) -> list[Mark]:
    found = []
    for row in tables["cells"].fillna({"excluded": "", "length_um": 0}).to_dict("records"):
        if row["excluded"]:
            label, colour, text = "set aside", WHITE, f"Set aside: {row['excluded']}"
        else:
            label, colour = row["label"], _COLOURS.get(row["label"], ORANGE)
            text = f"{label.capitalize()}, confidence {row['confidence']:.2f}"
        if row["length_um"]:
            text += f", {row['length_um']:.1f} by {row['width_um']:.1f} µm"
        found.append(Mark(label, colour, row["x"], row["y"], row["length_px"] * 0.75, text))
    return found
