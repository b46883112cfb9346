"""Chromium, logged in to a real server."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.support.needs import need
from tests.support.program import PASSWORD

expect.set_options(timeout=90_000)


@contextmanager
def first_visit(server):
    """A page of the first administrator. No script may fail, and no other host may be asked."""
    chromium = need(shutil.which("chromium"), "chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        page = browser.new_page(viewport={"width": 1280, "height": 900})
        faults, asked = [], []
        page.on("pageerror", faults.append)
        page.on(
            "console", lambda line: "Content Security" in line.text and faults.append(line.text)
        )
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
