"""The portal's parts of `benchmarks.interfaces`: pages, exports, and the viewer in Chromium."""

from functools import partial
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
from sqlalchemy import event, insert, select

from benchmarks.measuring import timed
from benchmarks.serving import chromium, finished, new_sample, serving
from server.app import create_app
from workers.motility.simulation.simulator import swimming_paths
from workers.settings import Settings
from workers.store.database import Database
from workers.store.tables import RESULTS, Job, Sample

MARKS = 50_000


def _examples(api: httpx.Client) -> None:
    """Jobs 1 to 3 are a slide, a video and a smear."""
    api.post("examples")
    for job in (1, 2, 3):
        finished(api, job)


def _crowd_the_slide(database: Database) -> None:
    table, rng = RESULTS["follicles"], np.random.default_rng(0)
    with database.write() as session:
        real = pd.DataFrame(session.execute(select(table)).all()).drop(columns="id")
        rows = real.sample(MARKS - len(real), replace=True, random_state=0)
        rows[["x", "y"]] += rng.normal(0, 150, (len(rows), 2)).round(1)
        session.execute(insert(table), rows.assign(diameter_um=4.0).to_dict("records"))  # type: ignore[arg-type]


def _copy_jobs(database: Database, first: int, count: int) -> None:
    """Further samples of the first study, in four groups, each with a copy of the first job."""
    with database.write() as session:
        job = dict(session.execute(select(Job.__table__).where(Job.id == 1)).mappings().one())
        keys = range(first, first + count)
        samples = [
            {"id": n, "name": f"Ovary {n}", "treatment_group": f"Dose {n % 4}"} for n in keys
        ]
        session.execute(insert(Sample).values(study_id=1, species="mouse", simulated=True), samples)
        session.execute(
            insert(Job), [job | {"id": n, "sample_id": n, "results_folder": str(n)} for n in keys]
        )


def pages(folder: Path) -> None:
    """Milliseconds at first and at the 95th percentile, and queries, as a study grows."""
    slide, video, smear = (f"/api/v1/jobs/{n}/inputs/{n}" for n in (1, 2, 3))
    study, exported = "/studies/1", "/api/v1/studies/1/comparison?format="
    addresses = ["/", study, f"{study}?q=Dose+2&page=2", "/samples/1", "/morning", "/status"]
    addresses += ["/audit", "/api/v1/jobs", *(f"/jobs/{n}" for n in (1, 2, 3))]
    addresses += [f"{study}/{tab}" for tab in ("review", "compare", "models", "gallery")]
    addresses += [exported + "png", exported + "xlsx", "/api/v1/jobs/1/results/report.html"]
    addresses += [f"{slide}/tiles/0/1/0", f"{slide}/tiles/2/0/0", f"{slide}/marks"]
    addresses += ["/api/v1/studies/1/cards?job=3", f"{slide}/crop?x=500&y=400&size=30"]
    addresses += [f"{video}/tracks", f"{video}/video", f"{smear}/thumbnail"]
    with serving(folder) as server:
        _examples(api := server.client())
        app, queries = create_app(), []
        database, inner = app.extensions["lab"].database, app.test_client()
        event.listen(database.engine, "before_cursor_execute", lambda *_: queries.append(1))
        table: dict[str, list[str]] = {address: [] for address in addresses}
        for first, count in ((1000, 100), (2000, 9900)):
            _copy_jobs(database, first, count)
            for address in addresses:
                times: list[float] = []
                while len(times) < 40 and (sum(times) < 3 or len(times) < 3):
                    times.append(api.get(server.url + address).elapsed.total_seconds())
                queries.clear()
                inner.get(address, headers={"Authorization": f"Bearer {server.token}"})
                slow = np.percentile(times[1:], 95)
                table[address].append(f"{1e3 * times[0]:.0f}, {1e3 * slow:.0f}, {len(queries)}")
        print(pd.DataFrame(table, ["100 jobs", "10,000 jobs"]).T.to_string())


def exports(folder: Path) -> None:
    """Seconds to analyse, store and download imported tracks, before and after a review."""
    with serving(folder) as server:
        api = server.client()
        some = swimming_paths(np.random.default_rng(79), ["progressive"] * 100)
        for wanted in (10**5, 10**6):
            copies = (
                some.assign(track=some["track"] + 100 * n) for n in range(-(-wanted // len(some)))
            )
            pd.concat(copies).to_csv(folder / "tracks.csv")
            sample = new_sample(api, "mouse", folder / "tracks.csv")
            started = api.post("jobs", json={"sample_id": sample["id"], "kind": "motility"}).json()
            seconds, job = timed(partial(finished, api, started["id"]))
            address, used = f"jobs/{job['id']}", job["inputs"][0]["id"]
            download = partial(api.get, f"{address}/results/points.csv")
            plain, answer = timed(download)
            [mark, *_] = api.get(f"{address}/inputs/{used}/marks").json()["marks"]
            review = dict(zip(("x", "y", "frame"), mark["about"]["at"], strict=True))
            review |= {"input_id": used, "size": 4, "value": "exclude"}
            review["track"] = mark["about"]["track"]  # the copies of a track share every point
            api.post(f"{address}/reviews", json={"reviews": [review]})
            figures, reviewed = timed(partial(api.get, address))[0], timed(download)[0]
            print(
                f"{len(answer.text.splitlines()) - 1:,} rows: "
                f"job {seconds:.1f}, download {plain:.2f}; "
                f"after a review, figures {figures:.1f} and download {reviewed:.1f}"
            )


_PAN = """async () => {
  const { viewer } = await import("/static/viewer.js");
  const times = [];
  for (let step = 0; step < 60; step++) {
    viewer.viewport.panBy({ x: (step % 20 < 10 ? 1 : -1) * 0.002, y: 0 }, true);
    times.push(await new Promise(requestAnimationFrame));
  }
  return times.slice(1).map((time, step) => time - times[step]);
}"""
_ZOOM = """async (zoom) => {
  (await import("/static/viewer.js")).viewer.viewport.zoomTo(zoom, null, true);
}"""
_KEYS = """async () => {
  const start = performance.now();
  const button = document.querySelector("[data-key='2']");
  for (let n = 0; n < 50; n++) button.click(), document.body.offsetTop;
  return (performance.now() - start) / 50;
}"""


def browser(folder: Path) -> None:
    """A slide with 50,000 marks in headless Chromium, which draws without a GPU."""
    with serving(folder) as server, chromium(server) as page:
        _examples(api := server.client())
        _crowd_the_slide(Database(Settings().database))

        def opened(address: str, ready: str) -> float:
            seconds, _ = timed(
                lambda: (page.goto(server.url + address), page.wait_for_selector(ready))
            )
            return seconds

        print(f"Open: {opened('/jobs/1', '#viewer[data-drawn]'):.1f} s")
        for zoom in (1, 4, 16):
            page.evaluate(_ZOOM, zoom)
            print(f"Panning at {zoom}×: {1000 / np.mean(page.evaluate(_PAN)):.0f} frames a second")
        print(
            f"Gallery: {opened('/studies/1/gallery?job=1', '#gallery[data-ready]'):.1f} s to open"
        )
        print(f"A decision: {page.evaluate(_KEYS):.1f} ms")
        page.wait_for_selector("#saving:text('Saved')")
        print(f"Figures after a review: {timed(lambda: api.get('jobs/1'))[0]:.2f} s")
