"""The two public sets of labelled cells that the shipped classifiers learn from."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Collection:
    name: str
    credit: str
    folders: dict[str, str]
    """The folder of each class."""

    def photographs(self, data: Path) -> list[tuple[Path, int]]:
        """Each file with its class index."""
        return [
            (path, label)
            for label, folder in enumerate(self.folders.values())
            for path in sorted((data / "morphology" / self.name.lower() / folder).iterdir())
        ]


HUSHEM = Collection(
    "HuSHeM",
    "HuSHeM: Shaker et al. 2017, doi:10.17632/tt3yj2pf38.3; CC BY 4.0",
    {
        "normal": "01_Normal",
        "tapered": "02_Tapered",
        "pyriform": "03_Pyriform",
        "amorphous": "04_Amorphous",
    },
)
SMIDS = Collection(
    "SMIDS",
    "SMIDS: Ilhan, Sigirci, Serbes and Aydin 2020, doi:10.17632/6xvdhc9fyb.1; CC BY 4.0",
    {"normal": "Normal_Sperm", "abnormal": "Abnormal_Sperm", "non-sperm": "Non-Sperm"},
)
