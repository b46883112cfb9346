"""`import gametrics`, as a script or a notebook uses it."""

import html
import inspect
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import gametrics
from tests.support import program
from workers.catalogue import ANALYSES
from workers.motility.simulation.simulator import swimming_paths


def test_importing_loads_no_numerical_library():
    script = "import sys, gametrics; help(gametrics.motility); print(*sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "Chamber depth (µm)" in printed
    assert not {"numpy", "pandas", "torch", "cv2", "flask"} & set(printed.splitlines()[-1].split())


@pytest.mark.parametrize("kind", ANALYSES)
def test_a_function_takes_the_commands_options(kind):
    taken = inspect.signature(getattr(gametrics, kind)).parameters
    assert list(taken) == ["inputs", *ANALYSES[kind].parameters.model_fields]


@pytest.mark.parametrize("kind", [pytest.param(kind, marks=pytest.mark.slow) for kind in ANALYSES])
def test_a_fresh_python_saves_the_commands_files_and_keeps_its_threads(examples, tmp_path, kind):
    paths, settings = examples[kind]
    script = f"""
import gametrics, torch
torch.set_num_threads(2)
gametrics.{kind}({[*map(str, paths)]}, **{settings}).save("notebook")
assert torch.get_num_threads() == 2
"""
    usual = {name: value for name, value in os.environ.items() if "THREADS" not in name}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=usual, check=True)
    program.gametrics(kind, *paths, *program.flags(settings), "--out=command", cwd=tmp_path)
    program.same_results(tmp_path / "notebook", tmp_path / "command")


def test_a_result_has_figures_tables_and_a_report(tmp_path):
    paths = [tmp_path / "before.csv", tmp_path / "<b>after.csv"]
    for path, kind in zip(paths, ("progressive", "hyperactivated"), strict=True):
        swimming_paths(np.random.default_rng(0), [kind] * 20).to_csv(path)
    result = gametrics.motility(paths[1], control=paths[0], species="Mouse")
    assert result.figures["hyperactivated_percent"] > 90
    assert result.intervals["motile_percent"][0] < result.figures["motile_percent"] == 100
    saved = result.save(tmp_path / "out")
    assert pd.read_csv(saved / "tracks.csv")["vcl"].equals(result.tables["tracks"]["vcl"])
    assert "Hyperactivated" in repr(result)
    shown = html.unescape(result._repr_html_().split('srcdoc="')[1])
    assert shown.startswith((saved / "report.html").read_text())
    assert "<b>after" not in shown
    again = gametrics.motility(paths[1:], model=saved / "hyperactivation.json", species="mouse")
    assert again.figures["hyperactivated_percent"] > 90


def test_a_refusal_never_passes_for_a_total(tmp_path):
    swimming_paths(np.random.default_rng(0), ["progressive"] * 5).to_csv(good := tmp_path / "a.csv")
    with pytest.raises(gametrics.InputError, match=r"absent\.mp4: There is no such file"):
        gametrics.motility("absent.mp4", species="human")
    with pytest.raises(gametrics.InputError, match="species: choose one of"):
        gametrics.motility(good, species="yeti")
    with pytest.raises(TypeError, match="species"):
        gametrics.motility(good)
    with pytest.warns(UserWarning, match=r"absent\.mp4"):
        result = gametrics.motility(good, "absent.mp4", species="human")
    assert len(result.tables["tracks"]) == 5
    with pytest.raises(gametrics.InputError, match="There is no total"):
        _ = result.figures
