"""A result's summary.json and its self-contained report.html."""

from base64 import b64encode
from collections.abc import Mapping
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from workers.core.analysis import Action, Analysis
from workers.core.parameters import settings_of
from workers.core.summary import Summary
from workers.reports.jpeg import as_jpeg
from workers.reports.overlays import Overlay

_TEMPLATES = Environment(
    loader=PackageLoader("workers.reports"), autoescape=True, undefined=StrictUndefined
)


def write_report(
    analysis: Analysis,
    action: Action,
    summary: Summary,
    pictures: Mapping[str, Overlay],
    folder: Path,
) -> None:
    (folder / "summary.json").write_text(summary.model_dump_json(indent=2) + "\n", "utf-8")
    page = _TEMPLATES.get_template("report.html").render(
        analysis=analysis,
        title=analysis.title_for(action),
        summary=summary,
        settings=settings_of(analysis.parameters_for(action)),
        pictures={name: inline(as_jpeg(each.image), "jpeg") for name, each in pictures.items()},
        legend={key: colour for each in pictures.values() for key, colour in each.legend.items()},
        address=lambda name: inline(
            (folder / name).read_bytes(), "png" if name.endswith("png") else "jpeg"
        ),
    )
    (folder / "report.html").write_text(page, "utf-8")


def inline(content: bytes, kind: str) -> str:
    """An address that holds the picture itself."""
    return f"data:image/{kind};base64,{b64encode(content).decode()}"
