"""What a model file says about itself."""

from typing import Any, Literal

from pydantic import BaseModel, Field


class Manifest(BaseModel):
    name: str
    task: str
    network: Literal["PointNet", "MaskNet", "CellNet"]
    architecture: dict[str, Any] = {}
    classes: list[str]
    object_px: float
    """The size of a typical object in the pixels that the network sees."""
    threshold: float = 0.0
    thresholds: dict[str, float] = {}
    """For the species that need another than `threshold`."""
    multi_label: bool = False
    framing: Literal["aligned", "cropped", "raw"] = "aligned"
    temperature: float = Field(1.0, gt=0)
    """Logits are divided by it, so that a confidence says how often such a call is right."""
    normal_calls: dict[str, int] = {}
    """On held-out cells: how many were `normal` and `abnormal`, and how many of each were called
    normal (`found`, `false`)."""
    counting_rule: Literal["nucleus", "nucleolus"] | None = None
    species: list[str] | None = None
    """The species that the model may be used on; None for any."""
    training_data: list[str]
    """Each source with its credit and licence."""
    trained_on: list[str] = []
    """The checksums of a lab's own inputs that it learned from, which must not score it."""
    scores: dict[str, dict[str, float]] = {}
    """Measured figures, by the data that they were measured on."""
    tested_on: str = "This model has not been tested."
