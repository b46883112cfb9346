"""The self-contained report.html."""

from base64 import b64encode
from collections.abc import Mapping
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from workers.analysis import Analysis
from workers.formats.images import as_jpeg
from workers.formats.overlays import Overlay
from workers.formats.summary import Summary
from workers.parameters import settings_of

_TEMPLATES = Environment(
    loader=PackageLoader("workers.formats"), autoescape=True, undefined=StrictUndefined
)


def write_report(
    analysis: Analysis, summary: Summary, pictures: Mapping[str, Overlay], path: Path
) -> None:
    page = _TEMPLATES.get_template("report.html").render(
        analysis=analysis,
        summary=summary,
        settings=settings_of(analysis.parameters),
        pictures={name: b64encode(as_jpeg(each.image)).decode() for name, each in pictures.items()},
        legend={
            label: colour for each in pictures.values() for label, colour in each.legend.items()
        },
    )
    path.write_text(page, "utf-8")
