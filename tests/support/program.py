"""Gametrics as people run it: the command, and a server in processes of its own."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx

from tests.support.waiting import until

COMMAND = [sys.executable, "-m", "server"]
PASSWORD = "correct horse"


def gametrics(*arguments, command=COMMAND, **options):
    arguments = [*command, *map(str, arguments)]
    return subprocess.run(arguments, capture_output=True, text=True, timeout=300, **options)


def flags(settings):
    return [f"--{name}" if v is True else f"--{name}={v}" for name, v in settings.items()]


class Server:
    def __init__(self, settings, command=COMMAND):
        self.settings, self.command = settings, command
        self.log = settings.data.with_name("server.log")

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        print(self.log.read_text())

    @property
    def environment(self):
        return os.environ | self.settings.as_environment()

    def start(self):
        before = self.log.stat().st_size if self.log.exists() else 0
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [*self.command, "serve"],
                env=self.environment,
                cwd=self.log.parent,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        until(lambda: "Ctrl-C" in self.log.read_text()[before:] or self.process.poll())
        self.url, *self.links = re.findall(r"http://\S+", self.log.read_text()[before:])
        self.settings = self.settings.model_copy(update={"port": int(self.url.split(":")[2])})

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        until(lambda: not self.processes())

    def processes(self):
        """The command line of each living process that this server started, by its id."""
        listed = subprocess.check_output(["ps", "-Awwo", "pid=,pgid=,stat=,args="], text=True)
        rows = [line.split(None, 3) for line in listed.splitlines()]
        group = str(self.process.pid)
        return {int(row[0]): row[3] for row in rows if row[1] == group and row[2][0] != "Z"}

    def add_user(self, name="ada"):
        run = {"env": self.environment, "command": self.command, "check": True}
        gametrics("user", "add", name, "--password-stdin", input=PASSWORD + "\n", **run)
        self.log_in(name)

    def log_in(self, name):
        run = {"env": self.environment, "command": self.command, "check": True}
        self.token = gametrics("user", "token", name, **run).stdout.strip()
        headers = {"Authorization": f"Bearer {self.token}"}
        self.api = httpx.Client(base_url=f"{self.url}/api/v1", headers=headers, timeout=60)

    def submit(self, kind, *arguments):
        reach = [f"--url={self.url}", f"--token={self.token}"]
        return [*self.command, "submit", kind, *map(str, arguments), *reach]


def same_results(first: Path, second: Path):
    names = sorted(file.name for file in first.iterdir())
    assert names == sorted(file.name for file in second.iterdir())
    assert {"summary.json", "report.html"} < set(names)
    for name in names:
        assert (first / name).read_bytes() == (second / name).read_bytes(), name
