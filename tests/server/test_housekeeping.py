"""A lab's random housekeeping. After each step, Compare equals a fresh analysis of what is there
now, or names the sample as having no result."""

import random
import shutil
from hashlib import sha256

import pytest

from tests.support.night import SLIDES, count, follicles, slide

FOLDERS, FILES, GROUPS = ("M1", "M2", "M3"), ("a.tif", "b.tif", "c.tif"), ("control", "treated")
BROKEN = None


class Lab:
    """Does things to the folder and in the portal, and keeps its own account of the truth."""

    def __init__(self, night, seed):
        self.night, self.portal, self.rng = night, night.portal, random.Random(seed)
        self.files = {}
        """The number of the slide at each path."""
        self.rows = None
        """The sample that the sheet gives each path, if there is a sheet."""
        self.groups = dict.fromkeys(FOLDERS, "control")
        self.removed = dict.fromkeys(range(SLIDES), 0)
        """How many follicles of each slide reviews have removed."""
        self.uploads = {}
        self.schedule = night.schedule()
        upload = {"name": "Upload", "species": "mouse"}
        self.upload_id = self.portal.post(f"studies/{night.study}/samples", **upload)["id"]
        for _ in range(3):
            self.add()
        self.night.passes()

    def pick(self, options):
        return self.rng.choice(sorted(options, key=str))

    def free_path(self):
        return self.pick(
            {f"{folder}/{name}" for folder in FOLDERS for name in FILES} - {*self.files}
        )

    def unused_slides(self):
        return set(range(2, SLIDES)) - set(self.files.values())

    def add(self, path=None):
        if free := self.unused_slides():
            path = path or self.free_path()
            self.files[path] = self.pick(free)
            self.night.scan(path, self.files[path])

    def overwrite(self):
        self.add(self.pick(self.files))

    def damage(self):
        self.files[path := self.pick(self.files)] = BROKEN
        (self.night.folder / path).write_text(f"broken {self.rng.random()}")

    def move(self):
        old, new = self.pick(self.files), self.free_path()
        self.night.move(old, new)
        self.files[new] = self.files.pop(old)

    def swap(self):
        if (first := self.pick(self.files)) != (second := self.pick(self.files)):
            self.night.swap(first, second)
            self.files[first], self.files[second] = self.files[second], self.files[first]

    def delete_file(self):
        if len(self.files) > 2:
            del self.files[path := self.pick(self.files)]
            (self.night.folder / path).unlink()

    def rename_folder(self):
        held = {path[:2] for path in self.files}
        if free := set(FOLDERS) - held:
            old, new = self.pick(held), self.pick(free)
            shutil.rmtree(self.night.folder / new, ignore_errors=True)
            self.night.move(old, new)
            self.files = {path.replace(old, new): n for path, n in self.files.items()}

    def edit_sheet(self):
        paths = [*self.files, *[self.free_path()] * (self.rng.random() < 0.2)]
        self.rows = {path: self.pick(FOLDERS) for path in paths if self.rng.random() < 0.9}
        self.rows = self.rows or {paths[0]: "M1"}
        self.groups[self.pick(FOLDERS)] = self.pick(GROUPS)
        self.night.sheet(*(f"{p},{name},,{self.groups[name]}" for p, name in self.rows.items()))

    def remove_sheet(self):
        (self.night.folder / "samples.csv").unlink(missing_ok=True)
        self.rows = None

    def add_schedule_again(self):
        self.portal.api.delete(f"/api/v1/schedules/{self.schedule}")
        self.schedule = self.night.schedule()

    def upload(self):
        name, number = self.pick(FILES[:2]), self.pick({0, 1, BROKEN})
        content = b"broken" if number is BROKEN else slide(number)
        if number is BROKEN or number not in self.uploads.values():
            assert (
                self.portal.put(self.upload_id, f"{name}?replace=true", content).status_code == 201
            )
            self.uploads[name] = number

    def analyse_uploads(self):
        if self.uploads:
            self.portal.post("jobs", sample_id=self.upload_id, kind="follicles")

    def any_job(self):
        return self.rng.choice(self.portal.get("jobs").json["jobs"] or [{"id": 999}])["id"]

    def retry(self):
        assert self.portal.api.post(f"/api/v1/jobs/{self.any_job()}/retry").status_code < 500

    def delete_job(self):
        assert self.portal.api.delete(f"/api/v1/jobs/{self.any_job()}").status_code < 500

    def review(self):
        if rows := self.night.compared().get("samples"):
            job = self.portal.job(self.rng.choice(rows)["job"])
            first = job["summary"]["files"][0]["sha256"]
            [number] = (n for n in range(SLIDES) if sha256(slide(n)).hexdigest() == first)
            if self.removed[number] < count(number):
                row = follicles(number).iloc[self.removed[number]]
                self.portal.review(job, {"x": row.x, "y": row.y, "size": 20, "value": "none"})
                self.removed[number] += 1

    def leave_out_missing(self):
        for sample in self.night.samples.values():
            address = f"/api/v1/samples/{sample['id']}/missing-files"
            assert self.portal.api.post(address, json={"still_count": False}).status_code < 500

    def expected(self):
        """Each sample's slides. A listed file that is not there counts as broken."""
        placed = self.rows or {path: path[:2] for path in self.files}
        slides = {"Upload": list(self.uploads.values())} if self.uploads else {}
        for path, name in placed.items():
            slides.setdefault(name, []).append(self.files.get(path, BROKEN))
        return slides

    def check(self):
        """Returns the samples that have a figure."""
        found, slides = self.night.compared(), self.expected()
        shown = [row["sample"] for row in found["samples"]]
        assert len(set(shown)) == len(shown)
        assert set(slides) <= {*shown, *(row["sample"] for row in found["left_out"])}
        for row in found["samples"]:
            own = slides[row["sample"]]
            assert row["value"] == count(*own) - sum(self.removed[number] for number in own)
            if self.rows and row["sample"] != "Upload":
                assert row["group"] == self.groups[row["sample"]]
        return set(shown)


STEPS = [
    *(Lab.add, Lab.overwrite, Lab.damage, Lab.move, Lab.move, Lab.swap, Lab.delete_file),
    *(Lab.rename_folder, Lab.edit_sheet, Lab.remove_sheet, Lab.add_schedule_again, Lab.upload),
    *(Lab.analyse_uploads, Lab.retry, Lab.delete_job, Lab.review, Lab.review),
    Lab.leave_out_missing,
]


@pytest.mark.parametrize(
    ("settings", "seed"),
    [("default", 1), pytest.param("default", 2, marks=pytest.mark.slow), ("redis+postgresql", 3)],
    indirect=["settings"],
)
def test_compare_is_right_or_says_why_not(night, seed):
    lab, figures = Lab(night, seed), 0
    for step in lab.rng.sample(STEPS * 2, len(STEPS) * 2):
        print(step.__name__)
        step(lab)
        night.looks()
        lab.check()
        if lab.rng.random() < 0.6:  # otherwise the next change meets jobs that still wait
            night.passes()
            figures += len(lab.check())
    assert figures > 5, "saying that nothing has a result is not enough"

    lab.leave_out_missing()
    lab.analyse_uploads()
    for _ in range(2):  # a job that was waiting ends first
        night.passes()
    assert lab.check() == {name for name, own in lab.expected().items() if BROKEN not in own}
