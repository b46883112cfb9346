"""Uploads of real sizes, from a browser whose network fails."""

import filecmp
import os
import shutil
import sys
from base64 import b64decode
from contextlib import ExitStack, contextmanager
from itertools import islice

import av
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from server.studies.uploads import SPARE_BYTES
from tests.support.browser import download, drawn, new_sample, press
from tests.support.network import Relay, logged_in
from tests.support.portal import Portal
from tests.support.program import Server
from tests.support.services import Nginx, file_system
from tests.support.slides import write_mrxs, write_scan
from tests.support.waiting import until
from workers.settings import Settings

pytestmark = pytest.mark.browser

MB = 10**6
IMPATIENT = "import server.runtime.web as web, server.cli; web.SILENCE_S = 3; server.cli.main()"


@pytest.fixture(scope="module")
def video(data, tmp_path_factory):
    path = tmp_path_factory.mktemp("video") / "sperm.avi"
    with av.open(data / "motility/visem/11.mp4") as source, av.open(path, "w") as target:
        stream = target.add_stream("rawvideo", 49, width=640, height=480, pix_fmt="yuv420p")
        for frame in islice(source.decode(video=0), 131):
            target.mux(stream.encode(av.VideoFrame.from_ndarray(frame.to_ndarray(), "yuv420p")))
    assert path.stat().st_size > 60 * MB
    return path


@contextmanager
def new_sample_page(data, species="human", behind_nginx=False):
    """A page, the relay through which it reaches a new server, and that server."""
    proxied = {"proxies": 1, "public_url": "https://127.0.0.1"} if behind_nginx else {}
    portal = Portal(settings := Settings(data=data, port=0, processes=2, **proxied))
    portal.lab.database.engine.dispose()
    with ExitStack() as stack:
        server = stack.enter_context(Server(settings, [sys.executable, "-c", IMPATIENT]))
        port = server.settings.port
        if behind_nginx:
            port = stack.enter_context(Nginx(data.with_name("nginx"), port)).port
        relay = stack.enter_context(Relay(port))
        scheme = "https" if behind_nginx else "http"
        page = stack.enter_context(logged_in(f"{scheme}://127.0.0.1:{relay.port}"))
        new_sample(page, species)
        yield page, relay, server


def watch_uploads(page):
    """A dict that gains the name of each upload that is begun, with how it was begun each time."""
    begun = {}

    def note(request):
        if request.method == "POST" and (header := request.headers.get("upload-metadata")):
            pairs = {
                key: b64decode(text).decode() for key, text in map(str.split, header.split(","))
            }
            begun.setdefault(pairs["filename"], []).append(pairs.get("replace", "new"))

    page.on("request", note)
    return begun


def says_it_is_down(page):
    expect(page.locator("#upload [role=status]")).to_contain_text("The server cannot be reached")


def settles(page):
    expect(page.locator("#upload [role=status]")).to_be_hidden()
    expect(page.locator("#contents[inert]")).to_have_count(0)


def arrives(page, relay, server, paths, folder):
    """The server must hold the same bytes, and hardly any may have been sent twice."""
    settles(page)
    expect(page.locator("#upload .error")).to_be_hidden()
    expect(page.locator("input[name=file]:checked")).to_have_count(1)
    for path in paths:
        stored = server.settings.data / "files/1" / path.relative_to(folder)
        assert filecmp.cmp(path, stored, shallow=False), path.name
    assert relay.sent < sum(path.stat().st_size for path in paths) + 15 * MB


def analyse_video(page):
    page.locator("[data-kind=motility] [name=mpp]").fill("0.5")
    press(page, "Start analysis")
    assert drawn(page) > 30
    assert pd.read_csv(download(page, "tracks.csv"))["vcl"].max() > 50


def test_a_slide_goes_from_upload_to_result_across_a_cut(data, tmp_path):
    (folder := tmp_path / "scans").mkdir()
    write_scan(sorted(data.glob("follicle_free/t*/*.jpg")), folder / "tissue.mrxs", 6)
    paths = [path for path in folder.rglob("*") if path.is_file()]
    assert sum(path.stat().st_size for path in paths) > 300 * MB
    with new_sample_page(tmp_path / "data", "mouse") as (page, relay, server):
        begun, statuses = watch_uploads(page), []
        page.on("response", lambda response: statuses.append(response.status))
        relay.cut_after(150 * MB)
        page.get_by_label("Choose a folder").set_input_files(folder)
        says_it_is_down(page)
        relay.mend()
        arrives(page, relay, server, paths, tmp_path)
        assert 423 in statuses, "the cut request held the upload's lock for a while"
        assert begun["scans/tissue/Data0000.dat"] == ["new"]
        press(page, "Start analysis")
        expect(page.locator("[data-figure=follicles]")).to_be_visible(timeout=300_000)
        area_mm2 = pd.read_csv(download(page, "sections.csv"))["area_um2"].sum() / 1e6
        assert 0.5 < area_mm2 / (6 * 1024 * 0.75e-3) ** 2 <= 1.01


def test_a_video_outlasts_a_dead_connection_and_a_long_outage(video, tmp_path):
    with new_sample_page(tmp_path / "data") as (page, relay, server):
        begun = watch_uploads(page)
        page.clock.install()
        relay.cut_after(20 * MB, silently=True)
        page.get_by_label("Choose files").set_input_files(video)
        says_it_is_down(page)
        relay.mend()
        relay.cut_after(25 * MB)
        until(lambda: page.clock.fast_forward(1000) or relay.is_down.is_set())
        page.context.set_offline(True)
        failed = []
        page.on("requestfailed", lambda request: failed.append(request))
        until(lambda: page.clock.fast_forward("01:00:00") or len(failed) > 24)
        says_it_is_down(page)
        relay.mend()
        page.context.set_offline(False)
        arrives(page, relay, server, [video], video.parent)
        assert begun == {"sperm.avi": ["new"]}
        analyse_video(page)


def test_a_request_that_is_lost_while_the_server_answers_others_is_repeated(video, tmp_path):
    with new_sample_page(tmp_path / "data") as (page, relay, server):
        lost = []

        def lose_the_first(route):
            if route.request.method == "POST" and not lost:
                lost.append(route)
            else:
                route.fallback()

        page.route("**/samples/1/files", lose_the_first)
        begun = watch_uploads(page)
        page.clock.install()
        page.get_by_label("Choose files").set_input_files(video)
        until(lambda: page.clock.fast_forward(1000) or len(begun.get(video.name, [])) > 1, 20)
        arrives(page, relay, server, [video], video.parent)


def test_a_video_resumes_through_nginx_after_a_cut_and_a_restart(video, tmp_path):
    with new_sample_page(tmp_path / "data", behind_nginx=True) as (page, relay, server):
        begun = watch_uploads(page)
        relay.cut_after(45 * MB)
        page.get_by_label("Choose files").set_input_files(video)
        says_it_is_down(page)
        server.kill()
        with page.expect_response(
            lambda answer: (answer.request.method, answer.status) == ("HEAD", 502)
        ):
            relay.mend()
        server.start()
        arrives(page, relay, server, [video], video.parent)
        assert begun == {"sperm.avi": ["new"]}
        analyse_video(page)


@pytest.mark.parametrize("behind_nginx", [False, True])
def test_a_full_disk_is_not_taken_for_an_outage(video, tmp_path, behind_nginx):
    with (
        file_system(tmp_path / "data", SPARE_BYTES + 100 * MB) as data,
        new_sample_page(data, behind_nginx=behind_nginx) as (page, relay, server),
    ):
        relay.cut_after(20 * MB)
        page.get_by_label("Choose files").set_input_files(video)
        says_it_is_down(page)
        (data / "other").write_bytes(bytes(90 * MB))
        relay.mend()
        expect(page.locator("#upload .error")).to_contain_text(
            "sperm.avi: The server's disk is full"
        )
        settles(page)
        (data / "other").unlink()
        relay.sent = 20 * MB
        page.get_by_label("Choose files").set_input_files(video)
        arrives(page, relay, server, [video], video.parent)


def test_the_page_waits_out_outages_before_and_after_an_upload(tmp_path):
    (path := tmp_path / "tracks.csv").write_text("x")
    with new_sample_page(tmp_path / "data") as (page, _, _):
        for address in ("**/samples/1/files", "**/samples/1"):
            page.route(address, lambda route: route.abort())
        page.get_by_label("Choose files").set_input_files(path)
        says_it_is_down(page)
        with page.expect_request("**/samples/1"):
            page.unroute("**/samples/1/files")
        says_it_is_down(page)
        page.unroute("**/samples/1")
        settles(page)
        expect(page.get_by_role("checkbox", name="tracks.csv")).to_be_visible()


def test_a_file_that_changes_during_an_outage_is_given_up(tmp_path):
    (path := tmp_path / "film.bin").write_bytes(bytes(5 * MB))
    with new_sample_page(tmp_path / "data") as (page, relay, _):
        relay.cut_after(MB)
        page.get_by_label("Choose files").set_input_files(path)
        says_it_is_down(page)
        os.utime(path, (1, 1))
        relay.mend()
        expect(page.locator("#upload .error")).to_contain_text(
            "film.bin: The file has been changed"
        )
        settles(page)


@pytest.mark.parametrize("is_replaced", [True, False])
def test_only_sound_files_are_asked_about_before_they_are_replaced(tmp_path, is_replaced):
    (folder := tmp_path / "scans").mkdir()
    for name in ("sound", "damaged"):
        write_mrxs(np.zeros((256, 256, 3), np.uint8), folder / f"{name}.mrxs", 0.75, levels=1)
    (folder / "damaged/Data0000.dat").write_bytes(b"cut")
    (folder / "Straße.csv").write_text("x")
    shutil.make_archive(folder / "packed", "zip", folder, "Straße.csv")
    with new_sample_page(tmp_path / "data") as (page, _, _):
        questions = []

        def answer(dialog):
            questions.append(dialog.message)
            dialog.accept() if is_replaced else dialog.dismiss()

        page.on("dialog", answer)
        page.get_by_label("Choose a folder").set_input_files(folder)
        expect(page.locator("input[name=file]")).to_have_count(4)
        (folder / "Straße.csv").rename(folder / "STRASSE.csv")
        (folder / "new.csv").write_text("x")
        begun = watch_uploads(page)
        page.get_by_label("Choose a folder").set_input_files(folder)
        expect(page.locator("input[name=file]")).to_have_count(5)
        [question] = questions
        named = "scans/Straße.csv", "scans/packed.zip/Straße.csv", "scans/sound.mrxs"
        assert all(name in question for name in [*named, "stop being current"])
        assert "damaged" not in question
        chosen = {p.relative_to(tmp_path).as_posix() for p in folder.rglob("*") if p.is_file()}
        sent = {name: ["true"] for name in chosen if is_replaced or "damaged" in name}
        assert begun == sent | {"scans/new.csv": ["new"]}
        assert ("were skipped" in page.locator("#upload").inner_text()) != is_replaced
