"""Count ovarian follicles: slide, sections, tiles, follicles, counts."""

from pydantic import Field

from workers.analysis import Analysis
from workers.parameters import Parameters, Scale

STAGES = ("primordial", "primary", "secondary", "antral")


class FollicleParameters(Parameters):
    mpp: Scale | None = Field(
        None,
        title="Scale (µm per pixel)",
        description="Needed only if the slide does not state its scale, or states a wrong one.",
    )


ANALYSIS = Analysis(
    kind="follicles",
    title="Follicle count",
    purpose="Count ovarian follicles on slides.",
    input_noun="slides",
    queue="slides",
    suffixes=frozenset({".mrxs", ".tif", ".tiff", ".svs", ".ndpi", ".png", ".jpg", ".jpeg"}),
    parameters=FollicleParameters,
    tables={
        "follicles": {
            "section": int,
            "x": float,
            "y": float,
            "stage": str,
            "diameter_um": float,
            "score": float,
        },
        "sections": {
            "section": int,
            "follicles": int,
            "area_um2": float,
            "um_per_px": float,
            "outline": str,
        },
    },
    zoomable=True,
)
