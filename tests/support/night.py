"""A watched folder of small slides. The watcher is given the time, so that nights pass at once."""

import time
from functools import cache
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from tests.support.analysing import tables
from tests.support.slides import write_tiff
from workers.follicles.simulation.simulator import simulate
from workers.jobs.overnight.batches import Watcher, open_windows

ALL_DAY = "00:00-00:00"
SLIDES = 7
SETTINGS = {"species": "mouse"}


@cache
def _slides():
    """Each with what a fresh analysis finds in it. No two have the same count."""
    by_count = {}
    for seed in range(30):
        image = simulate(np.random.default_rng(seed), (384, 384), 0.75, 18).image
        with TemporaryDirectory() as folder:
            path = write_tiff(image, Path(folder, "slide.tif"), 0.75, compression=None)
            found = tables("follicles", path, **SETTINGS)["follicles"]
            if len(found) > 2:
                by_count.setdefault(len(found), (path.read_bytes(), found))
        if len(by_count) == SLIDES:
            break
    return list(by_count.values())


def slide(number):
    """The bytes of a slide. All have the same size, as uncompressed scans do."""
    return _slides()[number][0]


def follicles(number):
    return _slides()[number][1]


def count(*numbers):
    return sum(len(follicles(number)) for number in numbers)


class Night:
    def __init__(self, portal, folder):
        self.portal, self.folder, self.now = portal, folder, time.time()
        folder.mkdir()
        portal.allow(folder)
        self.study = portal.post("studies", name="Nights")["id"]

    def schedule(self, night=ALL_DAY, **settings):
        wanted = {"kind": "follicles", "parameters": SETTINGS | settings, "night": night}
        address = f"studies/{self.study}/schedules"
        return self.portal.post(address, folder=str(self.folder), **wanted)["id"]

    def scan(self, name, number):
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_bytes(slide(number))

    def move(self, name, new):
        (self.folder / new).parent.mkdir(exist_ok=True)
        (self.folder / name).rename(self.folder / new)

    def swap(self, first, second):
        for names in ((first, "spare"), (second, first), ("spare", second)):
            self.move(*names)

    def sheet(self, *rows):
        (self.folder / "samples.csv").write_text("\n".join(["file,sample,animal,group", *rows]))

    def looks(self, meanwhile=lambda: None):
        """Twice, as new files need, with a new watcher as after a restart."""
        lab = self.portal.lab
        watcher = Watcher(lab.database, lab.settings)
        watcher.look(self.now)
        meanwhile()
        watcher.look(self.now + 121)
        open_windows(lab.database, lab.settings, self.now + 121)

    def passes(self, meanwhile=lambda: None):
        """Returns the slides that were read."""
        self.looks(meanwhile)
        planned = []
        while part := self.portal.worker.claim():
            planned += [name for name, _ in part.pieces if part.step == "plan"]
            self.portal.worker.do(part)
        return planned

    @property
    def notes(self):
        return self.portal.get(f"studies/{self.study}/schedules").json["schedules"][0]["notes"]

    @property
    def samples(self):
        found = self.portal.get(f"studies/{self.study}/samples").json["samples"]
        return {sample["name"]: sample for sample in found}

    def compared(self, query="figure=follicles"):
        return self.portal.get(f"studies/{self.study}/comparison?{query}").json

    @property
    def totals(self):
        """What Compare says of each sample: its count, or why it is left out."""
        found = self.compared()
        said = [(row["sample"], row["value"]) for row in found["samples"]]
        said += [(row["sample"], row["reason"]) for row in found["left_out"]]
        assert len(dict(said)) == len(said), f"a sample is there twice: {said}"
        return dict(said)

    @property
    def morning(self):
        return pd.read_csv(StringIO(self.portal.get("morning.csv").text))

    def newest(self, name):
        jobs = self.portal.get(f"jobs?sample_id={self.samples[name]['id']}").json["jobs"]
        return self.portal.job(jobs[0]["id"])
