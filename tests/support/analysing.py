from pathlib import Path
from tempfile import TemporaryDirectory

from workers import pipeline
from workers.analysis import Input
from workers.catalogue import ANALYSES


def analyse(kind, *paths, **settings):
    analysis = ANALYSES[kind]
    with TemporaryDirectory() as cache:
        sources = [Input(path.name, path, Path(cache, str(n))) for n, path in enumerate(paths)]
        parameters = analysis.parameters.model_validate(settings, context={"local": True})
        return pipeline.analyse(analysis, parameters, sources, lambda _: None)


def tables(kind, *paths, **settings):
    outcome = analyse(kind, *paths, **settings)
    assert not outcome.errors
    return outcome.tables


def refusal(kind, path, **settings):
    return analyse(kind, path, **settings).errors[path.name]


def figures(kind, found, **settings):
    analysis = ANALYSES[kind]
    summary = analysis.summary.summarise(found, analysis.parameters.model_validate(settings))
    return {figure.key: figure.value for figure in summary}
