"""From upload, through review from the keyboard and retraining, to export: for each kind."""

import re
from urllib.parse import urljoin

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.support.browser import download, drawn, press, saved
from workers.morphology.simulation.simulator import close_up
from workers.motility.simulation.simulator import swimming_paths

pytestmark = pytest.mark.browser


def analyse(page, name, group, kind, paths, settings):
    page.get_by_role("link", name="Gametrics").click()
    if page.get_by_role("link", name="Ageing").count():
        page.get_by_role("link", name="Ageing").click()
    else:
        page.get_by_label("New study").fill("Ageing")
        press(page, "Make study")
    page.get_by_label("Name", exact=True).fill(name)
    page.get_by_label("Species").select_option(settings["species"])
    page.get_by_label("Treatment group").fill(group)
    press(page, "Add sample")
    page.get_by_label("Choose files").set_input_files(paths)
    page.locator(f"[name=kind][value={kind}]").check()
    page.locator(f"[data-kind={kind}] [name=mpp]").fill(str(settings.get("mpp", "")))
    press(page, "Start analysis")
    drawn(page)


def tab(page, name):
    page.get_by_role("link", name="Gametrics").click()
    page.get_by_role("link", name="Ageing").click()
    page.get_by_role("navigation", name="Study").get_by_role("link", name=name).click()


def figure(page, key):
    return page.locator(f"[data-figure={key}]")


def keys(page, pressed):
    for key in pressed:
        page.keyboard.press(key)


def promote_and_export(page, kind):
    expect(page.get_by_text("This made the model")).to_be_visible()
    tab(page, "Models")
    press(page, "Promote")
    expect(page.locator(f"[data-in-use={kind}]").last).to_contain_text("job-")
    press(page, "Roll back")
    expect(page.locator(f"[data-in-use={kind}]").last).not_to_contain_text("job-")
    tab(page, "Compare")
    page.wait_for_function("() => document.querySelector('.chart img').naturalWidth")
    table = pd.read_csv(download(page, "CSV"))
    table = table[table["left_out"].isna()]
    assert set(table["group"]) == {"control", "treated"}
    workbook = pd.read_excel(download(page, "Excel"), engine="openpyxl")
    assert workbook["value"].tolist() == table["value"].tolist()
    assert "Methods" in download(page, "Printable report").read_text()
    return table


def train_briefly(page):
    tab(page, "Models")
    form = page.locator("form[data-call$=training]")
    form.evaluate("form => form.insertAdjacentHTML('afterbegin', '<input name=effort value=0.05>')")
    form.get_by_role("button").click()
    expect(page.get_by_role("heading", name="New against current")).to_be_visible()


def test_follicles(page, examples, tmp_path):
    [slide], settings = examples["follicles"]
    (other := tmp_path / "other.tif").write_bytes(slide.read_bytes() + b"\0")
    analyse(page, "Left", "treated", "follicles", [other], settings)
    count = int(figure(page, "follicles").inner_text())
    keys(page, ["n", "0", "n", "0", "u"])
    expect(figure(page, "follicles")).to_have_text(str(count - 1))
    keys(page, ["Escape", "4"])
    page.locator(".stage").click(position={"x": 1000, "y": 270})
    expect(figure(page, "follicles")).to_have_text(str(count))
    press(page, "Fit")
    press(page, "Exclude")
    page.locator(".stage").click()
    expect(figure(page, "sections")).to_have_text("2")
    keys(page, "u")
    expect(figure(page, "sections")).to_have_text("3")

    page.get_by_role("link", name="Review in a gallery").click()
    expect(page.locator(".count")).to_have_text(f"{count - 1} left")
    keys(page, ["Enter", "0", "u", "2", "Enter"])
    saved(page)
    page.reload()
    expect(page.locator(".count")).to_have_text(f"{count - 4} left")

    analyse(page, "Right", "control", "follicles", [slide], settings)
    tab(page, "Review")
    control = page.locator("section", has_text="control")
    control.get_by_label("Detections").fill("20")
    control.get_by_label("Fields").fill("10")
    control.get_by_role("button", name="Start a check").click()
    expect(page.locator("#gallery[data-ready]")).to_be_visible()
    keys(page, "1" * (page.locator(".crops button").count() - 2) + "00")
    saved(page)
    keys(page, ["Enter"])
    for field in range(10):
        expect(page.locator(f"#viewer[data-field='{field}']")).to_be_visible()
        keys(page, "d")
    expect(page.locator("[data-estimate=recall]")).to_have_text("1.00")
    corrected = int(page.locator("[data-estimate=follicles]").inner_text())
    assert corrected < count

    train_briefly(page)
    table = promote_and_export(page, "follicles").set_index("group")
    assert table.loc["control", ["checked", "value"]].tolist() == ["sample-checked", corrected]


def test_morphology(page, examples):
    paths, settings = examples["morphology"]
    analyse(page, "A", "control", "morphology", paths[:1], settings)
    analyse(page, "B", "treated", "morphology", paths[1:], settings)
    keys(page, "nn")
    expect(page.locator(".inspector")).to_contain_text("µm long")
    page.wait_for_function("() => document.querySelectorAll('.inspector img')[1].naturalWidth")
    tab(page, "Review")
    page.get_by_role("link", name="Blind").click()
    expect(page.locator("#gallery[data-ready]")).to_be_visible()
    assert not re.search("treated|control|smear", page.locator("main").inner_text())
    count = page.locator(".crops button").count()
    keys(page, ("12" * count)[:count])
    saved(page)
    expect(page.get_by_text("nothing more to review")).to_be_visible()
    train_briefly(page)
    table = promote_and_export(page, "morphology")
    assert (table["normal"].sum(), table["abnormal"].sum()) == ((count + 1) // 2, count // 2)
    assert set(table["checked"]) == {"fully reviewed"}


def test_a_cell_is_given_several_labels(page, tmp_path):
    rng = np.random.default_rng(0)
    crops = [tmp_path / f"{code}_{n}.png" for code in ("NR", "a", "j") for n in range(6)]
    for path in crops:
        Image.fromarray(close_up(rng, 130, 40, "normal").image).save(path)
    analyse(page, "Labelled", "", "morphology", crops, {"species": "human"})
    post = "async (body) => (await import('/static/api.js')).call('POST', 'jobs', body)"
    job = {"sample_id": 1, "kind": "morphology"}
    page.evaluate(post, job | {"action": "train", "parameters": {"recipe": "knn", "folds": 2}})
    page.goto(urljoin(page.url, "/jobs/2"))
    expect(page.get_by_text("This made the model")).to_be_visible()
    page.evaluate(post, job | {"parameters": {"model": "job-2", "single": True}})
    page.goto(urljoin(page.url, "/jobs/3"))
    page.get_by_role("link", name="Review in a gallery").click()
    expect(page.locator(".count")).to_have_text("18 left")
    keys(page, ["2", "3", "Enter", "2", "3", "2", "Enter", "1"])
    saved(page)
    page.goto(urljoin(page.url, "/jobs/3"))
    cells = pd.read_csv(download(page, "cells.csv")).query("reviewed")
    taught = cells["defects"].fillna("").str.findall("bent|tapered").str.join(" ")
    assert sorted(zip(cells["label"], taught, strict=True)) == [
        ("abnormal", "bent"),
        ("abnormal", "bent tapered"),
        ("normal", ""),
    ]


def test_motility(page, examples, tmp_path):
    analyse(page, "Film", "other", "motility", *examples["motility"])
    tracks = int(figure(page, "tracks").inner_text())
    keys(page, ["Space"])
    page.wait_for_function("() => document.querySelector('#viewer').dataset.frame > 30")
    keys(page, ["Space"])
    page.get_by_label("Frame").fill("100")
    expect(page.locator("#viewer[data-frame='100']")).to_be_visible()
    page.get_by_label("Colour by").select_option("hyperactivation")
    expect(page.locator(".legend")).to_contain_text("not hyperactivated")
    page.get_by_label("Opacity").fill("0.5")
    for _ in range(20):
        press(page, "Next")
        expect(page.locator(".inspector")).to_contain_text("smoothed path")
        if "VCL" in page.locator(".inspector").inner_text():
            break
    keys(page, "2")
    expect(figure(page, "tracks")).to_have_text(str(tracks - 1))
    keys(page, "1")
    expect(figure(page, "tracks")).to_have_text(str(tracks))
    press(page, "Delete this result")
    page.wait_for_url("**/studies/1")

    for group, count in (("control", 0), ("treated", 20)):
        kinds = ["hyperactivated"] * count + ["progressive"] * (40 - count)
        swimming_paths(np.random.default_rng(count), kinds).to_csv(tmp_path / "tracks.csv")
        analyse(page, group, group, "motility", [tmp_path / "tracks.csv"], {"species": "mouse"})
    tab(page, "Models")
    page.get_by_label("Treated group").select_option("treated")
    press(page, "Fit a hyperactivation model")
    expect(page.get_by_role("img", name=re.compile("on two axes"))).to_be_visible()
    promote_and_export(page, "motility")
