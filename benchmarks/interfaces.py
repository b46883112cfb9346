"""Each feature through each interface, on a small input and on one ten times as large."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import tifffile
from PIL import Image
from playwright.sync_api import Page

from benchmarks.follicles import MPP, section, write_labelled
from benchmarks.measuring import command, in_process, run_parts, timed
from benchmarks.portal import browser, exports, pages
from benchmarks.serving import Served, chromium, finished, new_sample, serving
from workers.follicles.simulation.simulator import on_one_slide
from workers.formats.slide_conversion import write_slide
from workers.morphology.simulation import simulator as smears
from workers.motility.simulation.simulator import Chamber, swimming_paths, write_video

Case = tuple[str, str, list[Path], dict[str, Any]]


def _cases(folder: Path, times: int) -> Iterator[Case]:
    rng, image = np.random.default_rng(77), section(77, 1500).image
    chamber = Chamber(rng, (640, 480), 0.5, 40)
    frames = [chamber.frame(index / 60) for index in range(30)]
    fields = [smears.simulate(rng, (1280, 1024), 60, 15).image for _ in range(5)]
    folder.mkdir()
    mouse, human = {"species": "mouse"}, {"species": "human"}
    slide = on_one_slide([np.rot90(image, n) for n in range(3 * times)], 1 + times // 4)
    write_slide(slide, path := folder / "slide.tif", MPP)
    yield f"{3 * times} sections", "follicles", [path], mouse
    tifffile.imwrite(path := folder / "strips.tif", slide[..., 1], rowsperstrip=16)
    yield "the same, to convert", "follicles", [path], mouse | {"mpp": MPP}
    write_video((frames + frames[::-1]) * 3 * times, path := folder / "film.mp4", 60)
    yield f"{180 * times} frames", "motility", [path], human | {"mpp": 0.5}
    swimming_paths(rng, ["progressive"] * 200 * times).to_csv(path := folder / "tracks.csv")
    yield f"{200 * times} imported tracks", "motility", [path], mouse
    paths = [folder / f"{index}.jpg" for index in range(15 * times)]
    for index, path in enumerate(paths):
        Image.fromarray(fields[index % 5]).save(path)
    yield f"{len(paths)} fields", "morphology", paths, human | {"mpp": 0.07}


def analyses(folder: Path) -> None:
    """Seconds: warm library, command (peak MB), upload, queued job, `submit --out`, portal."""
    print(f"--help: {min(command('--help')[0] for _ in range(5)):.2f}")
    cases = {times: list(_cases(folder / str(times), times)) for times in (1, 10)}
    with serving(folder) as server, chromium(server) as page:
        for times, own in cases.items():
            for title, kind, paths, settings in own:
                run = partial(_each_way, server, page, kind, paths, settings, folder / "out")
                if times == 1:
                    run()  # warms them up
                print(f"{title}: {run()}", flush=True)
            saved, _ = command("backup", copy := folder / f"copy {times}")
            restored, _ = command("restore", copy, "--data", folder / f"new {times}")
            size = sum(path.stat().st_size for path in copy.rglob("*")) / 1e6
            print(f"Backup of all so far ({size:.0f} MB): {saved:.1f}; restore: {restored:.1f}")


def _each_way(
    server: Served, page: Page, kind: str, paths: list[Path], settings: dict[str, Any], out: Path
) -> str:
    api, flags = server.client(), [f"--{name}={value}" for name, value in settings.items()]
    library, _ = timed(partial(in_process, kind, paths, settings))
    seconds, peak = command(*(arguments := (kind, *paths, *flags, "--out", out)))
    upload, sample = timed(partial(new_sample, api, settings["species"], *paths))
    queued, _ = timed(partial(_run, api, sample_id=sample["id"], kind=kind, parameters=settings))
    submitted, _ = command("submit", *arguments, *server.options)

    page.goto(f"{server.url}/samples/{new_sample(api, settings['species'])['id']}")

    def in_portal() -> None:
        page.get_by_label("Choose files").set_input_files(paths)
        page.locator(f"[name=kind][value={kind}]").check()
        page.locator(f"[data-kind={kind}] [name=mpp]").fill(str(settings.get("mpp", "")))
        page.get_by_role("button", name="Start analysis").click()
        page.wait_for_selector("#viewer[data-drawn]")

    served = f"{upload:.2f}, {queued:.1f}, {submitted:.1f}, {timed(in_portal)[0]:.1f}"
    page.goto("about:blank")
    return f"{library:.1f}, {seconds:.1f} ({peak:.0f}), {served}"


def training(folder: Path) -> None:
    """Seconds to train at effort 0.2, with held-out scores: as a command (peak MB), as a job."""
    with serving(folder) as server:
        for times in (1, 10):
            cells, slides = folder / f"cells {times}", folder / f"slides {times}"
            clicks = write_labelled(slides, range(4000, 4000 + 4 * times), 620)
            _write_cells(cells, 40 * times)
            for title, *arguments in (
                (f"{clicks} clicks", "follicles", slides, "--species=mouse"),
                (f"{40 * times} cells", "morphology", cells, "--species=cat"),
            ):
                own, peak = command("train", *arguments, "--effort=0.2", "--out", folder / "out")
                served, _ = command(
                    "submit", "train", *arguments, "--effort=0.2", "--wait", *server.options
                )
                print(f"{title}: {own:.0f} ({peak:.0f}), {served:.0f}", flush=True)


def _write_cells(folder: Path, count: int) -> None:
    rng = np.random.default_rng(78)
    for index in range(count):
        shape = ("normal", "tapered")[index % 2]
        (folder / shape).mkdir(parents=True, exist_ok=True)
        image = smears.close_up(rng, 130, 40, shape).image
        Image.fromarray(image).save(folder / shape / f"{index}.png")


def _run(api: httpx.Client, **job: Any) -> None:
    if error := finished(api, api.post("jobs", json=job).json()["id"])["error"]:
        raise RuntimeError(error)


if __name__ == "__main__":
    run_parts(analyses, pages, exports, browser, training)
