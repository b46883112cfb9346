"""The viewer, the player and the gallery do what a person means, and say what they cannot show."""

import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.support.browser import click_at, download, drawn, new_sample, press, saved, shown_marks
from tests.support.tracks import from_one_point

pytestmark = pytest.mark.browser

_FAIL_EVERY_OTHER_LIST = """(() => {
  const send = fetch;
  let count = 0;
  window.fetch = (url, ...more) =>
    url.includes("/cards") && ++count % 2 ? Promise.reject(new TypeError()) : send(url, ...more);
})()"""


def analyse(page, kind, paths, settings):
    new_sample(page, settings["species"])
    page.get_by_label("Choose files").set_input_files(paths)
    page.locator(f"[name=kind][value={kind}]").check()
    page.locator(f"[data-kind={kind}] [name=mpp]").fill(str(settings.get("mpp", "")))
    press(page, "Start analysis")
    drawn(page)


@pytest.fixture
def two_slides(page, examples, tmp_path):
    [slide], settings = examples["follicles"]
    for name, more in (("a.tif", b""), ("b.tif", b"\0")):
        (tmp_path / name).write_bytes(slide.read_bytes() + more)
    analyse(page, "follicles", [tmp_path / "a.tif", tmp_path / "b.tif"], settings)


def labelled(page, label):
    return [mark for mark in shown_marks(page) if mark["label"] == label]


def expect_legend(page, label, count):
    entry = page.locator(".legend label", has_text=re.compile(f"^{label} \\("))
    expect(entry).to_have_text([f"{label} ({count})"] if count else [])


def expect_figure(page, key, value):
    expect(page.locator(f"[data-figure={key}]")).to_have_text(str(value))


def figure(page, key):
    return int(page.locator(f"[data-figure={key}]").inner_text())


def remove_file(tmp_path, name):
    next((tmp_path / "data" / "files").rglob(name)).unlink()


def expect_no_broken_image(page):
    page.wait_for_function(
        """() => [...document.images].every((image) => image.naturalWidth || !image.complete
          || !image.checkVisibility({ visibilityProperty: true }))"""
    )


def test_a_click_on_a_slide_adds_what_was_meant(page, examples):
    analyse(page, "follicles", *examples["follicles"])
    count, primordial = figure(page, "follicles"), labelled(page, "primordial")
    large = max(shown_marks(page), key=lambda mark: mark["radius"])
    inside = large["x"] + 0.6 * large["radius"], large["y"]

    click_at(page, primordial[0]["x"], primordial[0]["y"], side=300)
    page.keyboard.type("01")
    click_at(page, *inside, side=4 * large["radius"])
    saved(page)
    expect_legend(page, "removed", 1)
    expect_legend(page, "primordial", len(primordial))
    rows = pd.read_csv(download(page, "follicles.csv"))
    [added] = rows.query("reviewed").to_dict("records")
    assert (len(rows), added["stage"], pd.isna(added["predicted"])) == (count, "primordial", True)
    assert (added["x"], added["y"]) == pytest.approx(inside, abs=2)

    click_at(page, large["x"], large["y"])
    expect_figure(page, "primordial", len(primordial) + 1)
    expect_figure(page, "follicles", count)

    marks = len(shown_marks(page))
    click_at(page, -40, 300, side=600)
    expect(page.locator(".hint")).to_contain_text("outside the slide")
    assert len(shown_marks(page)) == marks


def test_undo_shows_what_it_took_back(page, two_slides):
    count, primordial = figure(page, "follicles"), labelled(page, "primordial")
    last_section = np.mean(labelled(page, "section")[-1]["path"], 0).tolist()
    page.keyboard.type("n0")
    press(page, "Fit")
    press(page, "Exclude")
    click_at(page, *last_section, side=5000)
    expect_legend(page, "excluded section", 1)
    uncounted = len(labelled(page, "not counted"))
    expect_figure(page, "follicles", count - 1 - uncounted)
    assert len(labelled(page, "primordial")) < len(primordial) - 1

    page.keyboard.type("1")
    mark = labelled(page, "not counted")[0]
    click_at(page, mark["x"], mark["y"], side=900)
    saved(page)
    expect_legend(page, "not counted", uncounted)
    page.keyboard.press("Escape")
    page.keyboard.type("uuu")
    expect_legend(page, "not counted", 0)
    expect_legend(page, "removed", 0)
    expect_legend(page, "primordial", len(primordial))

    page.keyboard.type("n0")
    page.get_by_title("b.tif").click()
    expect_legend(page, "removed", 0)
    page.get_by_title("a.tif").click()
    expect_legend(page, "removed", 1)
    page.keyboard.type("u")
    expect_legend(page, "removed", 0)

    page.keyboard.type("n0")
    page.get_by_title("b.tif").click()
    expect(page.locator("figcaption strong")).to_have_text("b.tif.")
    page.keyboard.type("u")
    expect(page.locator("figcaption strong")).to_have_text("a.tif.")
    expect_legend(page, "removed", 0)
    expect_figure(page, "follicles", count)


def test_an_imported_track_stays_excluded_in_every_colouring(page, tmp_path):
    analyse(page, "motility", [from_one_point(tmp_path)], {"species": "mouse"})
    for x, y, track in ((0, 60, 1), (-60, 0, 2)):
        click_at(page, x, y)
        expect(page.locator(".inspector")).to_contain_text(f"Track {track},")
        page.keyboard.type("2")
    expect_figure(page, "tracks", 2)
    assert pd.read_csv(download(page, "tracks.csv"))["track"].tolist() == [0, 3]
    page.get_by_label("Colour by").select_option("hyperactivation")
    expect_legend(page, "excluded", 2)
    expect_legend(page, "not hyperactivated", 2)

    page.reload()
    drawn(page)
    click_at(page, -60, 0)
    page.keyboard.type("1")
    expect_legend(page, "a: rapid", 3)
    press(page, "Undo")
    expect_legend(page, "excluded", 2)


def test_the_gallery_goes_on_after_a_failed_request(page, two_slides):
    count, crops = figure(page, "follicles"), page.locator(".crops button")
    page.add_init_script(_FAIL_EVERY_OTHER_LIST)
    page.get_by_role("link", name="Review in a gallery").click()
    expect(crops).to_have_count(120)
    expect(page.locator("#gallery .error")).to_be_hidden()
    crops.last.click()
    expect(crops).to_have_count(count)


def test_a_missing_slide_is_named_in_place_of_its_pictures(page, two_slides, tmp_path):
    count = figure(page, "follicles")
    remove_file(tmp_path, "a.tif")
    page.context.new_cdp_session(page).send("Network.clearBrowserCache")
    page.reload()
    expect(page.locator(".stage .absent")).to_contain_text("a.tif")
    expect_figure(page, "follicles", count)
    expect_no_broken_image(page)
    page.keyboard.type("n1")
    page.locator(".stage").click()
    page.get_by_title("b.tif").click()
    assert drawn(page)
    expect(page.locator(".stage .absent")).to_be_hidden()

    page.get_by_role("link", name="Review in a gallery").click()
    expect(page.locator(".focus .absent")).to_contain_text("a.tif")
    expect_no_broken_image(page)
    page.keyboard.type("1")
    expect(page.locator(".about")).to_contain_text("b.tif")
    expect(page.locator(".count")).to_have_text(f"{count} left")
    page.keyboard.type("1")
    expect(page.locator(".about")).to_contain_text("b.tif")
    expect(page.locator(".count")).to_have_text(f"{count - 1} left")

    page.go_back()
    page.get_by_title("b.tif").click()
    drawn(page)
    remove_file(tmp_path, "b.tif")
    page.evaluate("OpenSeadragon.console = { ...console, error() {} }")  # it logs each failed tile
    press(page, "Next")  # which zooms in, and so asks for more tiles
    expect(page.locator(".stage .absent")).to_contain_text("b.tif")


def test_a_missing_video_is_named_in_place_of_the_player(page, examples, tmp_path):
    [video], settings = examples["motility"]
    analyse(page, "motility", [video], settings)
    tracks = figure(page, "tracks")
    remove_file(tmp_path, video.name)
    assert page.request.get(page.locator("video").evaluate("video => video.src")).status == 409
    page.reload()
    expect(page.locator(".stage .absent")).to_contain_text(video.name)
    expect(page.locator(".player")).to_be_hidden()
    page.get_by_label("Colour by").select_option("grade")
    expect_figure(page, "tracks", tracks)
