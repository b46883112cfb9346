"""A browser on the far side of a network that the test can break."""

import shutil
import socket
from contextlib import contextmanager, suppress
from threading import Event, Thread

from playwright.sync_api import sync_playwright

from tests.support.browser import press
from tests.support.needs import need
from tests.support.program import PASSWORD


@contextmanager
def logged_in(url):
    """Chromium, after Ada has typed her password on the login page. No script may fail."""
    chromium = need(shutil.which("chromium"), "chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        page = browser.new_page(ignore_https_errors=True)  # the test makes its own certificate
        faults = []
        page.on("pageerror", faults.append)
        page.goto(url)
        page.get_by_label("Name").fill("ada")
        page.get_by_label("Password").fill(PASSWORD)
        press(page, "Log in")
        page.get_by_role("button", name="Log out").wait_for()
        yield page
        assert faults == []


class Relay:
    """Passes connections on to a local port, and counts the bytes that go to it."""

    def __init__(self, target_port):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port, self.target_port = self.listener.getsockname()[1], target_port
        self.sent, self.turned_away, self.is_down = 0, 0, Event()
        self._limit, self._is_silent = float("inf"), False
        self._live, self._dead = [], []

    def __enter__(self):
        Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        for each in [self.listener, *self._dead, *(end for pair in self._live for end in pair)]:
            _reset(each)

    def cut_after(self, count, silently=False):
        """Go down after this many more bytes, until `mend`. The server is never told.

        The browser's connections are reset or, if `silently`, get no answer at all.
        """
        self._limit, self._is_silent = self.sent + count, silently

    def mend(self):
        self._limit = float("inf")
        self.is_down.clear()

    def _cut(self):
        self.is_down.set()
        pairs, self._live = self._live, []
        for client, server in pairs:
            self._dead.append(server)
            self._drop(client)

    def _drop(self, client):
        self._dead.append(client) if self._is_silent else _reset(client)

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self.listener.accept()
                if self.is_down.is_set():
                    self.turned_away += 1
                    self._drop(client)
                    continue
                pair = client, socket.create_connection(("127.0.0.1", self.target_port))
                self._live.append(pair)
                for ends in (pair, pair[::-1]):
                    Thread(target=self._pump, args=[*ends, pair], daemon=True).start()

    def _pump(self, source, target, pair):
        with suppress(OSError):
            while (block := source.recv(2**18)) and pair in self._live:
                self.sent += len(block) if source is pair[0] else 0
                if self.sent > self._limit:
                    self._cut()
                else:
                    target.sendall(block)
        if pair in self._live:
            _reset(target)


def _reset(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)  # which also wakes the thread that reads it
    connection.close()
