import json

import numpy as np
import pandas as pd
import pytest

from tests.support.analysing import finish, learn, tables
from tests.support.slides import SIDE, write_mrxs, write_tiff
from tracker.errors import InputError
from workers.follicles import STAGES
from workers.follicles.simulation.simulator import simulate
from workers.follicles.training.labels import read_labels, renamed
from workers.vision.model_files import load

MPP, MOUSE = 0.75, {"species": "mouse"}
SKIP = np.array([3, 2])


def section(seed):
    return simulate(np.random.default_rng(seed), (768, 768), MPP, 18, whole=True)


def clicks_of(ovary):
    x, y, _, stage = ovary.follicles.T
    return pd.DataFrame({"x": x, "y": y, "stage": np.array(STAGES)[stage.astype(int)]})


def geojson(clicks):
    def feature(row):
        properties = {"classification": {"name": f"{row.stage.title()} follicle"}}
        return {
            "geometry": {"type": "Point", "coordinates": [row.x, row.y]},
            "properties": properties,
        }

    return json.dumps({"features": [feature(row) for row in clicks.itertuples()]})


def asap(clicks):
    dots = "".join(
        f'<Annotation Type="Dot" PartOfGroup="{row.stage}">'
        f'<Coordinate X="{row.x}" Y="{row.y}"/></Annotation>'
        for row in clicks.itertuples()
    )
    return f"<ASAP_Annotations>{dots}</ASAP_Annotations>"


def test_every_format_of_clicks_lands_in_the_same_place(tmp_path):
    ovary = section(21)
    slide = write_mrxs(ovary.image, tmp_path / "s.mrxs", MPP, skip=SKIP)
    in_qupath = clicks_of(ovary)
    level0 = in_qupath.assign(x=in_qupath["x"] + SKIP[0] * SIDE, y=in_qupath["y"] + SKIP[1] * SIDE)
    measured = {"Class": in_qupath["stage"], "ROI": "Points"}
    measured |= {f"Centroid {axis} µm": in_qupath[axis.lower()] * MPP for axis in "XY"}
    level0.to_csv(tmp_path / "s.csv", sep=";", decimal=",")
    level0.drop(columns="stage").to_excel(tmp_path / "s.xlsx")
    pd.DataFrame(measured).to_csv(tmp_path / "s.txt", sep="\t", index=False)
    in_qupath.rename(columns={"stage": "class"}).assign(name="", color=1).to_csv(
        tmp_path / "s.tsv", sep="\t"
    )
    (tmp_path / "s.geojson").write_text(geojson(in_qupath))
    (tmp_path / "s.xml").write_text(asap(level0))
    recalls = {
        learn(
            "follicles", "evaluate", tmp_path / kind, slide, tmp_path / f"s.{kind}", **MOUSE
        ).total["recall"]
        for kind in ("csv", "xlsx", "txt", "tsv", "geojson", "xml")
    }
    assert len(recalls) == 1
    assert recalls.pop() > 0.8


def test_clicks_on_another_slide_are_not_taken_for_the_only_one(tmp_path):
    slide = write_tiff(section(21).image, tmp_path / "left.tif", MPP)
    clicks_of(section(21)).assign(file="right.tif").to_csv(tmp_path / "clicks.csv")
    with pytest.raises(InputError, match=r"No slide is called right\.tif"):
        learn("follicles", "evaluate", tmp_path / "out", slide, tmp_path / "clicks.csv", **MOUSE)


def test_exported_geojson_is_in_qupaths_frame_and_comes_back(tmp_path):
    slide = write_mrxs(section(21).image, tmp_path / "s.mrxs", MPP, skip=SKIP)
    finish("follicles", tmp_path, slide, **MOUSE)
    [first, *_] = pd.read_csv(tmp_path / "follicles.csv")[["x", "y"]].to_numpy()
    exported = json.loads((tmp_path / "follicles.geojson").read_text())["features"][1]
    assert exported["geometry"]["coordinates"] == pytest.approx(first - SKIP * SIDE + 0.5)
    again = learn(
        "follicles", "evaluate", tmp_path / "out", slide, tmp_path / "follicles.geojson", **MOUSE
    )
    assert (again.total["precision"], again.total["recall"]) == (1, 1)


def test_fine_tuning_helps_on_a_slide_that_it_never_saw_and_learns_a_class(tmp_path):
    paths = []
    for seed in (31, 32, 33):
        ovary = section(seed)
        clicks = clicks_of(ovary).replace({"primary": "atretic"})
        unlike_any_stain = (
            (255 - ovary.image[..., ::-1]) * (ovary.image.min(2) < 225)[..., None] * 0.8
        )
        image = np.where(unlike_any_stain > 0, unlike_any_stain, 245).astype(np.uint8)
        paths += [write_tiff(image, tmp_path / f"{seed}.tif", MPP), tmp_path / f"{seed}.csv"]
        clicks.to_csv(paths[-1])
    learn("follicles", "train", tmp_path / "out", *paths, **MOUSE, rule="nucleolus", effort=0.3)
    scores = pd.read_csv(tmp_path / "out/evaluation.csv").query("stage == 'any'").set_index("model")
    assert scores["f1"]["after mining"] > scores["f1"]["starting model"] + 0.2
    assert scores["clicked"].tolist() == [len(clicks)] * 3

    model = tmp_path / "out/model.safetensors"
    assert load(model, "follicles").manifest.classes == [*STAGES, "atretic"]
    counted = tables("follicles", paths[0], **MOUSE, model=str(model))
    assert counted["sections"]["counting_rule"].tolist() == ["nucleolus"]
    with pytest.raises(InputError, match="trained on these slides"):
        learn("follicles", "evaluate", tmp_path / "again", *paths, **MOUSE, model=str(model))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda clicks: clicks.assign(x=clicks["x"] * 4), "not on tissue"),
        (lambda clicks: clicks.query("stage == 'primordial'").head(2), "Outline what you searched"),
        (lambda clicks: clicks.assign(file=["a.tif", "b.tif"] * 99), "No slide is called"),
    ],
)
def test_clicks_that_would_teach_the_wrong_thing(tmp_path, change, cause):
    ovary = section(21)
    slide = write_tiff(ovary.image, tmp_path / "s.tif", MPP)
    change(clicks_of(ovary).sample(198, replace=True, random_state=0)).to_csv(tmp_path / "s.csv")
    with pytest.raises(InputError, match=cause):
        learn("follicles", "train", tmp_path / "out", slide, tmp_path / "s.csv", **MOUSE)


def test_stages_that_nobody_clicked_are_not_false(tmp_path):
    ovary = section(21)
    slide = write_tiff(ovary.image, tmp_path / "s.tif", MPP)
    clicks_of(ovary).query("stage == 'primordial'").to_csv(tmp_path / "s.csv")
    learn("follicles", "evaluate", tmp_path, slide, tmp_path / "s.csv", **MOUSE)
    assert set(pd.read_csv(tmp_path / "false-positives.csv")["stage"]) <= {"primordial"}
    assert len(pd.read_csv(tmp_path / "precision-recall.csv")) > 10


def test_labels_as_other_programs_write_them(data):
    folder = data / "slides/annotations"
    points = renamed(
        read_labels(folder / "mother_annotator_a.txt"), "Transitional primordial=primordial"
    )
    assert (
        sum(label.name == "primordial" for label in points) == 498 + 66 - 1
    )  # one row holds 5 points
    assert (points[0].xy.tolist(), points[0].in_um, points[0].from_qupath) == (
        [[1319.6, 324.42]],
        True,
        True,
    )
    assert read_labels(folder / "qupath05.geojson")[0].xy[0].tolist() == [8909, 6277]
    assert read_labels(folder / "asap-CMU-1_detection.xml")[0].name == "malignant"
