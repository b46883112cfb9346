"""Run a whole analysis in this process. The command line and the notebook API both start here."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workers.core.analysis import Action, AnyAnalysis
from workers.core.data import Input
from workers.core.parameters import Parameters, settings_of
from workers.core.progress import FINISHING, Progress, within
from workers.pipeline.inputs import gather

if TYPE_CHECKING:
    from workers.pipeline.results import Result


def prepare(
    analysis: AnyAnalysis,
    action: Action,
    paths: Sequence[str],
    settings: Mapping[str, Any],
    scratch: Path,
) -> tuple[Parameters, list[Input]]:
    """Validate the settings, and find the inputs that they and the paths name."""
    model, given = analysis.parameters_for(action), dict(settings)
    lists = [
        each.name for each in settings_of(model) if each.kind == "inputs" and each.name in given
    ]
    further = [path for name in lists for path in given[name]]
    gathered = gather(analysis, [*paths, *further], scratch, action != "analyse")
    for name in lists:
        given[name] = [source.name for named_by, source in gathered if named_by & set(given[name])]
    parameters = model.model_validate(given, context={"find_model": Path, "local": True})
    return parameters, [source for _, source in gathered]


def run(
    analysis: AnyAnalysis,
    action: Action,
    parameters: Parameters,
    sources: Sequence[Input],
    folder: Path,
    progress: Progress,
) -> "Result":
    """Analyse, train or evaluate, and save the result in `folder`."""
    from workers.pipeline import learning, results, running

    if action == "analyse":
        analysis.engine.models(parameters)  # a wrong model is then one refusal, not one a file
        outcome = running.analyse(analysis, parameters, sources, progress)
        predictions, _ = results.conclude(analysis, parameters, sources, outcome, folder)
        result = results.build(analysis, predictions, progress=within(progress, 1 - FINISHING, 1))
    else:
        result = learning.learn(analysis, action, parameters, sources, folder, progress)
    result.save(folder)
    return result
