"""Train or evaluate a model on a lab's own labels."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from workers.core.analysis import Action, AnyAnalysis
from workers.core.data import Input, Setup
from workers.core.errors import prefix_errors
from workers.core.parameters import Parameters
from workers.core.progress import Progress, within
from workers.core.summary import FileSummary
from workers.pipeline.results import Predictions, Result, summary_of, with_report
from workers.pipeline.validation import checksum_of


def learn(
    analysis: AnyAnalysis,
    action: Action,
    parameters: Parameters,
    sources: Sequence[Input],
    folder: Path,
    progress: Progress,
) -> Result:
    """One bad input stops it, as a model must not quietly learn from fewer files."""
    assert analysis.training
    hashed = []
    for source in sources:
        with prefix_errors(source.name):
            checksum = checksum_of(analysis, source, within(progress, 0, 0))
        hashed.append(replace(source, sha256=checksum))
    folder.mkdir(parents=True, exist_ok=True)
    keep, progress = action == "train", within(progress, 0, 0.99)
    findings = analysis.training.learner().learn(hashed, parameters, keep, folder, progress)
    findings.files |= {path.name: path.read_bytes for path in folder.iterdir()}
    setup = Setup(parameters, [model.record() for model in findings.models])
    files = [FileSummary(file=s.name, sha256=s.sha256, error=None, figures={}) for s in hashed]
    summary = summary_of(
        analysis.kind, Predictions(setup, files, hashed, {}, None, folder), findings
    )
    return Result(summary, {}, with_report(analysis, action, summary, findings))
