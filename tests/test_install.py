"""The wheel, installed as a user would, runs everything from outside the checkout."""

import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.support.program import Server, flags, gametrics, same_results
from workers.settings import Settings

ROOT = Path(__file__).parents[1]


@pytest.mark.install
def test_the_wheel(examples, tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--outdir", tmp_path, ROOT], check=True)
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "env"], check=True)
    pip = [tmp_path / "env/bin/pip", "install", "--quiet", "--no-compile", "--constraint"]
    subprocess.run([*pip, ROOT / "constraints.txt", *tmp_path.glob("*.whl")], check=True)

    script = "import gametrics; gametrics.motility"
    subprocess.run([tmp_path / "env/bin/python", "-c", script], cwd=tmp_path, check=True)
    command = [tmp_path / "env/bin/gametrics"]
    with Server(Settings(data=tmp_path / "data", port=0), command) as server:
        server.add_user()
        for name in ("static/vendor/openseadragon.min.js", "static/vendor/tus.min.js", "login"):
            assert httpx.get(f"{server.url}/{name}", timeout=60).status_code == 200
        for kind, (paths, settings) in examples.items():
            arguments = [*paths, *flags(settings), "--out"]
            gametrics(kind, *arguments, kind, command=command, cwd=tmp_path, check=True)
            subprocess.run(server.submit(kind, *arguments, f"{kind}2"), cwd=tmp_path, check=True)
            same_results(tmp_path / kind, tmp_path / f"{kind}2")
