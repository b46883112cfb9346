"""Chromium, logged in to a real server."""

import re
import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.support.needs import need
from tests.support.program import PASSWORD

expect.set_options(timeout=60_000)


@contextmanager
def first_visit(server):
    """A page of the first administrator. No script may fail, and no other host may be asked."""
    chromium = need(shutil.which("chromium"), "chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        page = browser.new_page(viewport={"width": 1280, "height": 900})
        faults, asked = [], []
        page.on("pageerror", faults.append)
        page.on("console", lambda line: _is_fault(line) and faults.append(line.text))
        page.on("request", lambda request: asked.append(request.url.removeprefix("blob:")))
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(server.links[0])
        page.get_by_label("Name").fill("ada")
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_label("The same again").fill(PASSWORD)
        page.get_by_role("button", name="Create account").click()
        yield page
        assert faults == []
        assert all(url.startswith(server.url) for url in asked)


def _is_fault(line):
    """A refusal that the page explains is not one, though Chromium logs it."""
    return line.type == "error" and not re.search(r"status of 4(09|22)", line.text)


def saved(page):
    expect(page.locator("#saving")).to_have_text("Saved")


def download(page, name):
    with page.expect_download() as coming:
        page.get_by_role("link", name=name, exact=True).click()
    return coming.value.path()


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def new_sample(page, species):
    page.get_by_role("link", name="Gametrics").click()
    page.get_by_label("New study").fill("Ageing")
    press(page, "Make study")
    page.get_by_label("Name").fill("Left")
    page.get_by_label("Species").select_option(species)
    press(page, "Add sample")
    page.wait_for_url("**/samples/*")


def drawn(page):
    """Wait for the result to be drawn, and return how many marks it has."""
    expect(page.locator("#viewer[data-drawn]")).to_be_visible()
    return int(page.locator("#viewer").get_attribute("data-drawn"))


_ON_SCREEN = """async ([x, y, side]) => {
  const { inputPoint, look } = await import("/static/viewer.js");
  if (side) look(x, y, side);
  const [[left, top], [right]] = [inputPoint(0, 0), inputPoint(1000, 0)];
  return { x: ((x - left) * 1000) / (right - left), y: ((y - top) * 1000) / (right - left) };
}"""


def click_at(page, x, y, side=0):
    """Click on a point of the input, after zooming to a square of that side around it."""
    page.locator(".stage").click(position=page.evaluate(_ON_SCREEN, [x, y, side]))


def shown_marks(page):
    return page.evaluate("async () => (await import('/static/viewer.js')).shown.marks")
