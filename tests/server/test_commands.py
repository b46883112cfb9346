import json
import shutil
import signal
import subprocess
import sys

import httpx
import numpy as np
import pytest
import tifffile
from PIL import Image

from tests.support.program import Server, flags, gametrics, same_results
from tests.support.services import free_port
from tests.support.slides import write_mrxs, write_tiff
from tests.support.waiting import until
from workers.formats.images import read_image
from workers.settings import Settings
from workers.vision.model_files import load

HEADERS = {
    "follicles/follicles.csv": "file,section,x,y,stage,diameter_um,score",
    "motility/points.csv": "file,track,frame,x,y",
    "motility/tracks.csv": "file,track,vcl,vsl,vap,lin,str,wob,alh,bcf,mad,sdofdv,grade,"
    "hyperactivated",
    "morphology/cells.csv": "file,x,y,label,confidence,length_um,width_um,excluded",
}


def compare(server, runs, folder):
    for kind, (paths, settings) in runs.items():
        arguments = [*paths, *flags(settings), "--out"]
        submitted = subprocess.Popen(server.submit(kind, *arguments, folder / "server" / kind))
        local = gametrics(kind, *arguments, folder / kind)
        assert (local.returncode, local.stderr, submitted.wait(300)) == (0, "", 0)
        same_results(folder / kind, folder / "server" / kind)


def test_the_server_gives_the_same_files_as_the_command_line(settings, examples, tmp_path):
    with Server(settings) as server:
        assert "first administrator" in httpx.get(server.links[0]).text
        server.add_user()
        compare(server, examples, tmp_path)
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(30) == 0
        assert until(lambda: not server.processes(), 5)
        assert "Traceback" not in server.log.read_text()
    for name, header in HEADERS.items():
        assert (tmp_path / name).read_text().startswith(header)


@pytest.mark.slow
def test_real_inputs_from_upload_to_result(data, tmp_path):
    cortex = read_image(data / "ovary/rhesus_cortex.jpg")
    slides = [
        write_tiff(cortex, tmp_path / "tiled.tif", 0.338),
        write_mrxs(cortex, tmp_path / "scanned.mrxs", 0.338, skip=(2, 3)),
    ]
    runs = {
        "follicles": (slides, {"species": "macaque"}),
        "motility": ([data / "motility/visem/11.mp4"], {"species": "human", "mpp": 0.5}),
        "morphology": (
            [data / "morphology/hushem/01_Normal"],
            {"species": "human", "single": True},
        ),
    }
    with Server(Settings(data=tmp_path / "data", port=0)) as server:
        server.add_user()
        compare(server, runs, tmp_path)
    assert all(len((tmp_path / name).read_text().splitlines()) > 4 for name in HEADERS)


def test_a_refused_input_is_one_line_and_stops_no_other(examples, tmp_path):
    [good, *_], settings = examples["morphology"]
    (tmp_path / "bad.png").write_text("text")
    arguments = ["bad.png", good, "gone.png", *flags(settings), "--out=out"]
    ran = gametrics("morphology", *arguments, cwd=tmp_path)
    assert ran.returncode == 1
    assert [line.split(": ")[0] for line in ran.stderr.splitlines()] == ["bad.png", "gone.png"]
    assert str(good) in (tmp_path / "out/cells.csv").read_text()
    assert json.loads((tmp_path / "out/summary.json").read_text())["total"] is None


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("follicles a.tif --out=out", "--species"),
        ("follicles a.tif --species=cat", "--out"),
        ("follicles a.tif --out=out --species=dodo", "choose one of mouse"),
        ("motility a.tif --out=out --species=cat --fps=0", "fps"),
        ("morphology a.tif --out=out --species=human --model=none", "not a Gametrics model"),
        ("follicles a.tif --out=a.tif/out --species=cat", "a.tif/out"),
        ("user token nobody --data=data", "no user nobody"),
        ("user add ada --password-stdin --data=data", "too short"),
        ("serve --port=-1", "port"),
        ("submit follicles a.tif --species=cat --token=t --url={closed}", "did not answer"),
    ],
)
def test_a_mistake_is_one_line(tmp_path, arguments, cause):
    (tmp_path / "a.tif").write_text("x")
    typed = arguments.format(closed=f"http://127.0.0.1:{free_port()}").split()
    ran = gametrics(*typed, cwd=tmp_path, input="short")
    [line] = ran.stderr.splitlines()
    assert ran.returncode > 0
    assert cause in line


def test_help_loads_nothing_heavy():
    script = "import sys, server.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "flask", "sqlalchemy", "celery"} & set(loaded)


def test_damaged_files_of_every_kind_give_one_line_each(examples, tmp_path):
    noise = np.random.default_rng(0).integers(0, 255, (6, 600, 600, 3), np.uint8)
    tifffile.imwrite(tmp_path / "strips.tif", noise[0], rowsperstrip=8, compression="zlib")
    tifffile.imwrite(tmp_path / "stack.tif", noise[..., 0], compression="zlib")
    Image.fromarray(noise[0]).save(tmp_path / "image.png")
    Image.fromarray(noise[0]).save(tmp_path / "image.jpg")
    shutil.make_archive(tmp_path / "packed", "zip", tmp_path, "image.png")
    (tmp_path / "in").mkdir()
    for path in [*tmp_path.glob("*.*"), examples["follicles"][0][0], examples["motility"][0][0]]:
        (tmp_path / "in" / path.name).write_bytes(path.read_bytes()[: path.stat().st_size // 9])
    names = sorted(path.name for path in (tmp_path / "in").iterdir())
    for kind, mpp in (("follicles", 0.5), ("motility", 0.5), ("morphology", 0.1)):
        options = ["--species=human", f"--mpp={mpp}", "--out=../out"] + ["--fps=50"] * (
            kind == "motility"
        )
        ran = gametrics(kind, *names, *options, cwd=tmp_path / "in")
        assert [line.split(": ")[0] for line in ran.stderr.splitlines()] == names, ran.stderr
        assert "Gametrics failed" not in ran.stderr


@pytest.mark.slow
def test_a_shipped_model_can_be_rebuilt(data, tmp_path):
    options = f"--public-data={data}", "--effort=0.01", f"--out={tmp_path / 'heads'}"
    assert "40 real fields" in gametrics("rebuild", "smear-heads", *options, check=True).stdout
    assert load(tmp_path / "heads", "smear-heads").manifest.scores["CP-Net fields"]["recall"] > 0.5
