"""Call the analyses in this process."""

from pathlib import Path
from tempfile import TemporaryDirectory

from workers.catalogue import ANALYSES
from workers.core.data import Input, Setup
from workers.core.progress import unwatched
from workers.pipeline import local, running
from workers.pipeline.inputs import gather


def _request(kind, action, paths, cache, settings):
    analysis, model = ANALYSES[kind], ANALYSES[kind].parameters_for(action)
    are_distinct = len({path.name for path in paths}) == len(paths)
    names = [path.name if are_distinct else str(path) for path in paths]
    sources = [Input(names[n], path, Path(cache, str(n))) for n, path in enumerate(paths)]
    if paths[0].is_dir():
        sources = [each for _, each in gather(analysis, [str(paths[0])], Path(cache), True)]
    return (
        analysis,
        model.model_validate(settings, context={"find_model": Path, "local": True}),
        sources,
    )


def analyse(kind, *paths, **settings):
    with TemporaryDirectory() as cache:
        return running.analyse(*_request(kind, "analyse", paths, cache, settings), unwatched)


def finish(kind, out, *paths, **settings):
    return learn(kind, "analyse", out, *paths, **settings)


def learn(kind, action, out, *paths, **settings):
    with TemporaryDirectory() as cache:
        analysis, parameters, sources = _request(kind, action, paths, cache, settings)
        return local.run(analysis, action, parameters, sources, out, unwatched).summary


def tables(kind, *paths, **settings):
    outcome = analyse(kind, *paths, **settings)
    assert not outcome.errors
    return outcome.tables


def refusal(kind, path, **settings):
    return analyse(kind, path, **settings).errors[path.name]


def figures(kind, found, **settings):
    analysis = ANALYSES[kind]
    parameters = analysis.parameters.model_validate(settings)
    records = [model.record() for model in analysis.engine.models(parameters)]
    summary = analysis.summariser.figures(found, Setup(parameters, records))
    return {figure.key: figure.value for figure in summary}
