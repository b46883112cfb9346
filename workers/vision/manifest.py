"""The metadata stored in a model file."""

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
    """The detection threshold of each species that does not use `threshold`."""
    multi_label: bool = False
    framing: Literal["aligned", "cropped", "raw"] = "aligned"
    temperature: float = Field(1.0, gt=0)
    """Logits are divided by this, so that confidence matches accuracy on held-out cells."""
    normal_calls: dict[str, int] = {}
    """Counts of held-out cells: those labelled `normal` and `abnormal`, and how many of each the
    model classed as normal (`found` and `false`)."""
    counting_rule: Literal["nucleus", "nucleolus"] | None = None
    species: list[str] | None = None
    """The species that the model may be used on; None for any."""
    training_data: list[str]
    """Each source with its credit and licence."""
    trained_on: list[str] = []
    """The checksums of the lab's training inputs, which must not be used to test the model."""
    scores: dict[str, dict[str, float]] = {}
    """The measured scores, keyed by the name of the test data."""
    tested_on: str = "This model has not been tested."
