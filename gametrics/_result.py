"""What an analysis returns to a script or a notebook."""

import html
import os
import shutil
import weakref
from pathlib import Path
from tempfile import TemporaryDirectory

from workers.core.data import Tables
from workers.core.errors import InputError
from workers.core.summary import Figures, Summary


class Result:
    """The figures and tables of one analysis. In Jupyter it shows itself as its report.

    Attributes
    ----------
    tables
        A pandas data frame for each table of rows, such as `tables["tracks"]`.
    summary
        All that `summary.json` holds, such as `summary.notes` and each file's own figures.
    """

    def __init__(self, summary: Summary, tables: Tables, folder: TemporaryDirectory[str]) -> None:
        self.summary, self.tables, self._folder = summary, tables, Path(folder.name)
        weakref.finalize(self, folder.cleanup)

    @property
    def figures(self) -> Figures:
        """The figures over all inputs. One that could not be determined is None."""
        if self.summary.total is None:
            raise InputError(" ".join([*self.summary.refusals(), str(self.summary.no_total)]))
        return self.summary.total

    @property
    def intervals(self) -> dict[str, tuple[float, float]]:
        """The 95% confidence interval of each figure that has one."""
        return self.summary.intervals

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write the same files as the command's `--out`, and return their folder."""
        (target := Path(folder).expanduser()).mkdir(parents=True, exist_ok=True)
        for name in self.summary.outputs:
            shutil.copyfile(self._folder / name, target / name)
        return target

    def __repr__(self) -> str:
        return "\n".join(self.summary.as_lines() + self.summary.refusals())

    def _repr_html_(self) -> str:
        """In a frame, so that the report's styles and the notebook's stay apart."""
        report = html.escape((self._folder / "report.html").read_text("utf-8"))
        size = "width: 100%; height: 45rem; border: 0"
        return (
            f'<iframe sandbox title="Gametrics report" style="{size}" srcdoc="{report}"></iframe>'
        )
