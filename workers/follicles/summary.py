"""Raw follicle counts, over the sections that are not excluded."""

from workers.analysis import Figure, Records, Tables
from workers.follicles import STAGES, FollicleParameters


def summarise(tables: Tables, _: FollicleParameters, __: Records) -> list[Figure]:
    sections = tables["sections"][~tables["sections"]["excluded"]]
    stages = tables["follicles"].merge(sections[["file", "section"]])["stage"]
    area_mm2 = float(sections["area_um2"].sum()) / 1e6
    density = round(len(stages) / area_mm2, 1) if area_mm2 else None
    further = sorted(set(stages) - set(STAGES))
    return [
        Figure("follicles", "Follicles", len(stages)),
        *(Figure(stage, stage.capitalize(), int((stages == stage).sum())) for stage in STAGES),
        *(
            Figure(f"class {name}", name.capitalize(), int((stages == name).sum()))
            for name in further
        ),
        Figure("sections", "Sections", len(sections)),
        Figure("area_mm2", "Tissue area", round(area_mm2, 3), "mm²"),
        Figure("follicles_per_mm2", "Density", density, "per mm²"),
    ]
