import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.support.browser import download, drawn, new_sample, press
from tests.support.slides import write_mrxs, write_tiff
from workers.follicles.simulation.simulator import simulate
from workers.motility.simulation.simulator import swimming_paths

pytestmark = pytest.mark.browser


def test_the_examples_run_with_one_click(page):
    press(page, "Load examples")
    expect(page.locator("[data-state=done]")).to_have_count(3)
    for title in ("Follicle count", "Sperm motility", "Sperm morphology"):
        page.get_by_role("link", name=title).click()
        assert drawn(page) > 10
        page.go_back()


def test_a_repaired_mrxs_folder_from_upload_to_download(page, tmp_path):
    (folder := tmp_path / "scans").mkdir()
    ovary = simulate(np.random.default_rng(1), (1024, 768), 0.75, 18, whole=True)
    write_mrxs(ovary.image, folder / "ovary.mrxs", 0.75, skip=(4, 6))
    data = folder / "ovary" / "Data0000.dat"
    data.write_bytes((whole := data.read_bytes())[:1000])
    new_sample(page, "mouse")
    page.get_by_label("Choose a folder").set_input_files(folder)
    expect(page.locator("#contents .fault")).to_contain_text("Data0000.dat is cut short")
    data.write_bytes(whole)
    page.get_by_label("Choose a folder").set_input_files(folder)
    expect(page.locator("#contents .fault")).to_have_count(0)
    expect(page.locator("#upload .error")).to_be_hidden()
    expect(page.locator("input[name=file]:checked")).to_have_count(1)
    press(page, "Start analysis")
    expect(page.get_by_label("Progress")).to_be_visible()
    marks = drawn(page)
    follicles = pd.read_csv(download(page, "follicles.csv"))
    assert marks == len(follicles) + 1  # and the section's outline
    expect(page.locator("[data-figure=follicles]")).to_have_text(str(len(follicles)))

    page.locator("header").scroll_into_view_if_needed()
    stage, best = page.locator(".stage").bounding_box(), follicles.nlargest(1, "score").iloc[0]
    zoom = stage["height"] / 768
    x = stage["x"] + stage["width"] / 2 + (best.x - 4 * 256 - 512) * zoom
    page.mouse.move(x, stage["y"] + (best.y - 6 * 256) * zoom)
    expect(page.locator(".tip")).to_contain_text(
        f"{best.stage}, {best.diameter_um:.0f} µm", timeout=5000
    )


def test_mistakes_are_explained_on_the_page(page, examples, tmp_path):
    (bad := tmp_path / "bad.mp4").write_text("not a video")
    new_sample(page, "human")
    page.get_by_label("Choose files").set_input_files([bad, *examples["motility"][0]])
    expect(page.locator("input[name=file]:checked")).to_have_count(2)
    expect(page.locator("#contents[inert]")).to_have_count(0)
    scale = page.locator("[data-kind=motility] [name=mpp]")
    scale.fill("half")
    press(page, "Start analysis")
    expect(page.locator("#analyse .error")).to_contain_text("mpp")
    scale.fill("0,5")
    press(page, "Start analysis")
    expect(page.locator("ul.error")).to_contain_text("bad.mp4: The file is not a readable video")
    assert drawn(page) > 10
    expect(page.get_by_text("There is no total")).to_be_visible()


def test_imported_tracks_against_a_control(page, tmp_path):
    for count in (0, 20):
        kinds = ["hyperactivated"] * count + ["progressive"] * (40 - count)
        swimming_paths(np.random.default_rng(count), kinds).to_csv(tmp_path / f"{count}.csv")
    new_sample(page, "mouse")
    page.get_by_label("Choose files").set_input_files(sorted(tmp_path.glob("*.csv")))
    page.locator("[name=control]").select_option("0.csv")
    press(page, "Start analysis")
    assert drawn(page) == 40
    share = page.locator("[data-figure=hyperactivated_percent]").inner_text()
    assert float(share) == pytest.approx(50, abs=5)
    assert (
        page.locator(".plots img").evaluate_all("all => all.map(i => i.naturalWidth > 0)")
        == [True] * 3
    )
    page.get_by_role("link", name="Left").click()
    press(page, "Start analysis")
    expect(page.locator("[data-figure=hyperactivated_percent]")).to_have_text(share)


def test_a_typed_scale_fills_gaps_unless_it_is_told_to_override(page, tmp_path):
    for name, mpp in {"bare.tif": None, "stated.tif": 0.75}.items():
        image = simulate(np.random.default_rng(len(name)), (512, 512), 0.75, 18).image
        write_tiff(image, tmp_path / name, mpp)
    new_sample(page, "mouse")
    page.get_by_label("Choose files").set_input_files(sorted(tmp_path.glob("*.tif")))
    page.locator("[data-kind=follicles] [name=mpp]").fill("0.5")
    press(page, "Start analysis")
    stated = page.get_by_label("Calibration").locator("tr").last
    expect(stated.locator("td")).to_have_text(["stated.tif", "0.75", "0.75"])
    page.get_by_role("link", name="Left").click()
    page.get_by_label("Override the slides' own scale").check()
    press(page, "Start analysis")
    expect(stated.locator("td")).to_have_text(["stated.tif", "0.75", "0.5"])


def test_a_schedule_is_edited_on_its_page(page, tmp_path):
    (folder := tmp_path / "scanner").mkdir()
    new_sample(page, "mouse")
    page.goto(page.url.replace("/samples/1", "/users"))
    page.locator("[name=path]").fill(str(folder))
    page.locator("[name=path]").press("Enter")
    expect(page.get_by_text(str(folder))).to_be_visible()
    page.goto(page.url.replace("/users", "/studies/1/schedules"))
    page.locator("#analyse [name=folder]").fill(str(folder))
    page.locator("#analyse [name=species]").select_option("mouse")
    press(page, "Add schedule")
    page.get_by_text("Change the folder or the settings").click()
    page.locator("details [name=interval]").fill("5")
    page.locator("details [name=thickness]").fill("4")
    press(page, "Save the settings")
    expect(page.get_by_text("interval 5, thickness 4.0")).to_be_visible()
