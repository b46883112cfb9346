"""Each feature through each interface, on a small input and on one ten times the usual size."""

import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import tifffile
from PIL import Image

from benchmarks.follicles import MPP, section
from benchmarks.measuring import command, in_process, run_parts, timed
from benchmarks.portal import browser, exports, pages
from benchmarks.serving import finished, new_sample, serving
from workers.follicles.simulator import on_one_slide
from workers.formats.slide_conversion import write_slide
from workers.morphology import simulator as smears
from workers.motility.simulator import Chamber, swimming_paths, write_video

Case = tuple[str, str, list[Path], dict[str, Any]]


def _cases(folder: Path) -> Iterator[Case]:
    rng, image = np.random.default_rng(77), section(77, 1500).image
    chamber = Chamber(rng, (640, 480), 0.5, 40)
    frames = [chamber.frame(index / 60) for index in range(30)]
    fields = [smears.simulate(rng, (1280, 1024), 60, 15).image for _ in range(5)]
    for times in (1, 10):
        (own := folder / str(times)).mkdir()
        slide = on_one_slide([np.rot90(image, n) for n in range(3 * times)], 1 + times // 4)
        write_slide(slide, own / "slide.tif", MPP)
        yield f"{3 * times} sections", "follicles", [own / "slide.tif"], {"species": "mouse"}
        tifffile.imwrite(own / "strips.tif", slide[..., 1], rowsperstrip=16)
        yield (
            "the same, to convert",
            "follicles",
            [own / "strips.tif"],
            {"species": "mouse", "mpp": MPP},
        )
        write_video((frames + frames[::-1]) * 3 * times, own / "film.mp4", 60)
        yield (
            f"{180 * times} frames",
            "motility",
            [own / "film.mp4"],
            {"species": "human", "mpp": 0.5},
        )
        swimming_paths(rng, ["progressive"] * 200 * times).to_csv(own / "tracks.csv")
        yield (
            f"{200 * times} imported tracks",
            "motility",
            [own / "tracks.csv"],
            {"species": "mouse"},
        )
        paths = [own / f"{index}.jpg" for index in range(15 * times)]
        for index, path in enumerate(paths):
            Image.fromarray(fields[index % 5]).save(path)
        yield f"{len(paths)} fields", "morphology", paths, {"species": "human", "mpp": 0.07}


def analyses(folder: Path) -> None:
    """Seconds: warm library, command (with peak MB), upload, queued job, and `submit --out`."""
    print(f"--help: {min(command('--help')[0] for _ in range(5)):.2f}")
    cases = list(_cases(folder))
    with serving(folder) as server:
        api, reach = server.client(), ("--url", server.url, "--token", server.token)
        for number, (title, kind, paths, settings) in enumerate(cases):
            flags = [f"--{name}={value}" for name, value in settings.items()]
            arguments = kind, *paths, *flags, "--out", folder / "out"
            for _ in range(2 if number < len(cases) / 2 else 1):  # the first run warms each up
                library, _ = timed(partial(in_process, kind, paths, settings))
                upload, sample = timed(partial(new_sample, api, settings["species"], *paths))
                queued, _ = timed(
                    partial(_run, api, sample_id=sample["id"], kind=kind, parameters=settings)
                )
            seconds, peak = command(*arguments)
            submitted = command("submit", *arguments, *reach)[0]
            times = f"{upload:.2f}, {queued:.1f}, {submitted:.1f}"
            print(f"{title}: {library:.1f}, {seconds:.1f} ({peak:.0f}), {times}", flush=True)
        size = sum(path.stat().st_size for path in (folder / "data").glob("files/*/*")) / 1e6
        saved, _ = command("backup", folder / "copy")
        restored, _ = command("restore", folder / "copy", "--data", folder / "new")
        print(f"Backup of all that ({size:.0f} MB): {saved:.1f}; restore: {restored:.1f}")


def training(folder: Path) -> None:
    """Seconds to train a classifier, with its held-out scores: as a command, and as a job."""
    rng = np.random.default_rng(78)
    with serving(folder) as server:
        for count in (40, 400):
            for index in range(count):
                shape = ("normal", "tapered")[index % 2]
                (folder / "cells" / shape).mkdir(parents=True, exist_ok=True)
                image = smears.close_up(rng, 130, 40, shape).image
                Image.fromarray(image).save(folder / "cells" / shape / f"{index}.png")
            arguments = "train", "morphology", folder / "cells", "--species=cat", "--effort=0.2"
            reach = "--url", server.url, "--token", server.token
            own, peak = command(*arguments, "--out", folder / "out")
            served, _ = command("submit", *arguments, "--wait", *reach)
            print(
                f"{count} cells, at effort 0.2: {own:.0f} ({peak:.0f} MB), {served:.0f}", flush=True
            )
            shutil.rmtree(folder / "cells")


def _run(api: httpx.Client, **job: Any) -> None:
    if error := finished(api, api.post("jobs", json=job).json()["id"])["error"]:
        raise RuntimeError(error)


if __name__ == "__main__":
    run_parts(analyses, pages, exports, browser, training)
