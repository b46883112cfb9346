"""A result as one self-contained HTML page."""

from base64 import b64encode
from collections.abc import Mapping

from jinja2 import Environment, PackageLoader, StrictUndefined

from workers.core.analysis import Action, AnyAnalysis
from workers.core.data import Writer
from workers.core.parameters import settings_of
from workers.core.summary import Summary
from workers.reports.jpeg import as_jpeg
from workers.reports.overlays import Overlay

_TEMPLATES = Environment(
    loader=PackageLoader("workers.reports"), autoescape=True, undefined=StrictUndefined
)


def report_html(
    analysis: AnyAnalysis,
    action: Action,
    summary: Summary,
    pictures: Mapping[str, Overlay],
    files: Mapping[str, Writer],
) -> bytes:
    """`files` holds the summary's plots, which are written into the page."""
    page = _TEMPLATES.get_template("report.html").render(
        analysis=analysis,
        title=analysis.title_for(action),
        summary=summary,
        settings=settings_of(analysis.parameters_for(action)),
        pictures={
            name: inline(as_jpeg(overlay.image), "jpeg") for name, overlay in pictures.items()
        },
        legend={
            key: colour for overlay in pictures.values() for key, colour in overlay.legend.items()
        },
        address=lambda name: inline(files[name](), "png" if name.endswith("png") else "jpeg"),
    )
    return page.encode()


def inline(content: bytes, kind: str) -> str:
    """A `data:` URL that holds the image."""
    return f"data:image/{kind};base64,{b64encode(content).decode()}"
