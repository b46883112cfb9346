"""What can be set when smears are analysed, and when a classifier is trained."""

import re
from functools import partial
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, ValidationInfo, model_validator

from workers.core.parameters import Effort, Number, Parameters, Scale
from workers.morphology import david

SHIPPED_MODELS = ("normality", "head-shape")
RECIPES = ("fine-tune", "frozen", "knn", "svm", "forest", "small-cnn")
_BUILT_IN_BACKBONES = ("shipped", "model")
_HUB_NAME = re.compile(r"\w[\w.-]{0,95}/\w[\w.-]{0,95}")


def listed(text: str) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, re.split("[,;]", text)))))


def rates(text: str) -> list[float]:
    pattern = re.compile(r"\d+(?:[.,]\d+)?(?:[eE]-?\d+)?")
    values = [float(number.replace(",", ".")) for number in pattern.findall(text)]
    if pattern.sub("", text).strip(",; ") or not all(0 < rate < 1 for rate in values):
        raise ValueError("give rates between 0 and 1, such as 1e-3, 1e-4")
    return list(dict.fromkeys(values))


def _one_or_more_of(choices: tuple[str, ...], text: str) -> str:
    if not (chosen := listed(text.lower())) or not set(chosen) <= set(choices):
        raise ValueError(f"choose among {', '.join(choices)}")
    return ", ".join(chosen)


def _readable_limits(text: str) -> str:
    david.read_limits(text)
    return text.strip()


def _readable_rates(text: str) -> str:
    return ", ".join(map(str, rates(text)))


class MorphologyParameters(Parameters):
    shipped_models = SHIPPED_MODELS

    mpp: Scale | None = Field(
        None,
        title="Scale (µm per pixel)",
        description="Without it there are shapes and classes, but no lengths in µm.",
    )
    model: str = Field(
        "normality",
        title="Model",
        description="normality: normal, abnormal or non-sperm. "
        "head-shape: normal, tapered, pyriform or amorphous.",
    )
    single: bool = Field(
        False,
        title="One cell per image",
        description="Each image is a crop around one cell, and gives exactly one row.",
    )
    limits: Annotated[str, Field(max_length=200), AfterValidator(_readable_limits)] = Field(
        "",
        title="Limits for your stain",
        description="Such as length=4.0-5.5, width=2.5-3.5. Human sperm otherwise get WHO's "
        "limits for Papanicolaou stain.",
    )

    @model_validator(mode="after")
    def _shipped_models_are_human(self) -> Self:
        if self.model in SHIPPED_MODELS and self.species != "human":
            raise ValueError(
                f"The {self.model} model knows only human sperm, not {self.species}. "
                "Train a model on your own labels"
            )
        return self

    @property
    def david_limits(self) -> david.Limits:
        usual = david.HUMAN if self.species == "human" else {}
        return {**usual, **david.read_limits(self.limits)}


class MorphologyTraining(Parameters):
    """Images of cells, labelled by their folders, by letter codes or in a spreadsheet.

    To compare configurations, give `evaluate` several values with commas between them.
    """

    shipped_models = SHIPPED_MODELS
    _backbones: list[str | Path]

    labels: Literal["any", "spreadsheet", "folders", "names"] = Field(
        "any", title="Labels", description="Where they are, if that is not plain from the files."
    )
    recipe: Annotated[str, AfterValidator(partial(_one_or_more_of, RECIPES))] = Field(
        "fine-tune", title="Recipe", description=f"Among {', '.join(RECIPES)}."
    )
    backbone: str = Field(
        "shipped",
        title="Backbone",
        description="shipped; model, for that of the model to compare with; or a Hugging Face "
        "model such as microsoft/resnet-50. On the command line, also a model's folder or a file "
        "of AlexNet weights.",
    )
    framing: Annotated[
        str, AfterValidator(partial(_one_or_more_of, ("aligned", "cropped", "raw")))
    ] = Field(
        "aligned",
        title="Framing",
        description="aligned: the head points right. cropped: it is only centred. raw: the image "
        "as it is.",
    )
    view: Annotated[Number, Field(ge=1.5, le=12)] = Field(
        2.9,
        title="View (head lengths)",
        description="How much the model sees. Widen it for classes of the tail.",
    )
    optimiser: Annotated[
        str, AfterValidator(partial(_one_or_more_of, ("adamw", "adamax", "rmsprop", "sgd")))
    ] = Field("adamw", title="Optimiser", description="Among adamw, adamax, rmsprop, sgd.")
    rate: Annotated[str, AfterValidator(_readable_rates)] = Field(
        "", title="Learning rate", description="By default, one that suits the recipe."
    )
    effort: Annotated[Effort, Field(gt=0)] = Field(
        1, description="Training steps, as a multiple of the usual."
    )
    folds: Annotated[int, Field(ge=2, le=20)] = Field(
        5, title="Folds", description="Each is scored by a model that learned from the others."
    )
    seed: Annotated[int, Field(ge=0, lt=2**31)] = Field(
        0, title="Seed", description="Decides the folds, and the order of learning."
    )
    model: str = Field(
        "normality",
        title="Model to compare with",
        description="It is scored on the same cells, if it knows their classes.",
    )

    @model_validator(mode="after")
    def _find_backbones(self, info: ValidationInfo) -> Self:
        """Only the command line may name a file."""
        self._backbones = []
        for name in listed(self.backbone) or ["shipped"]:
            if (
                name not in _BUILT_IN_BACKBONES
                and (info.context or {}).get("local")
                and Path(name).exists()
            ):
                self._backbones.append(Path(name))
            elif name in _BUILT_IN_BACKBONES or _HUB_NAME.fullmatch(name):
                self._backbones.append(name)
            else:
                raise ValueError(
                    f"The backbone {name} was not found. Give shipped, or a name such as "
                    "microsoft/resnet-50"
                )
        return self

    @property
    def backbones(self) -> list[str | Path]:
        return self._backbones
