"""Real Redis, PostgreSQL and nginx servers, which the tests start for themselves."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import psycopg
import pytest

from tests.support.needs import need
from tests.support.waiting import until


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def file_system(folder, size):
    """A file system of `size` bytes, which a test can really fill."""
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", folder]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("This user may not mount a file system")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def _listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


class Redis:
    def __init__(self):
        self.program = need(shutil.which("redis-server"), "redis-server is not installed")
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        options = ["--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self.process = subprocess.Popen([self.program, *options], stdout=subprocess.DEVNULL)
        until(lambda: _listens(self.port))

    def kill(self):
        self.process.kill()
        self.process.wait()


class Postgres:
    def __init__(self):
        debian = os.pathsep.join(map(str, Path("/usr/lib/postgresql").glob("*/bin")))
        program = shutil.which("pg_ctl") or shutil.which("pg_ctl", path=debian)
        self.program = need(program, "PostgreSQL is not installed")
        self.user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="pg", dir="/tmp"))  # a socket's path is short
        if self.user:
            shutil.chown(self.folder, self.user)
        self._control("initdb", "-o", "--auth=trust --username=test --encoding=UTF8 --no-sync")
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder)

    def start(self):
        options = f"-k {self.folder} -c listen_addresses='' -c fsync=off"
        self._control("start", "-l", self.folder / "log", "-o", options)

    def kill(self):
        self._control("stop", "--mode=immediate")

    def new_database(self, template="template1"):
        name = f"test_{uuid4().hex}"
        with psycopg.connect(host=str(self.folder), user="test", dbname="postgres") as connection:
            connection.autocommit = True
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return f"postgresql://test@/{name}?host={self.folder}"

    def _control(self, *arguments):
        command = [self.program, "-D", self.folder / "data", *arguments]
        subprocess.run(command, user=self.user, cwd=self.folder, check=True, capture_output=True)


class Nginx:
    """The shipped configuration, with only its ports, paths and upstream changed."""

    def __init__(self, folder, upstream_port):
        path = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])
        self.program = need(shutil.which("nginx", path=path), "nginx is not installed")
        self.folder, self.upstream_port, self.port = folder, upstream_port, free_port()

    def __enter__(self):
        self.folder.mkdir()
        certify = "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost"
        files = "-keyout privkey.pem -out fullchain.pem"
        openssl = [need(shutil.which("openssl"), "openssl is not installed")]
        openssl += f"{certify} {files}".split()
        subprocess.run(openssl, cwd=self.folder, check=True, capture_output=True)
        site = (Path(__file__).parents[2] / "deploy" / "nginx.conf").read_text()
        for shipped, replacement in {
            "web:8000": f"127.0.0.1:{self.upstream_port}",
            "listen 80": f"listen 127.0.0.1:{free_port()}",
            "listen 443": f"listen 127.0.0.1:{self.port}",
            "/etc/gametrics/tls": str(self.folder),
        }.items():
            assert shipped in site
            site = site.replace(shipped, replacement)
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        scratch = "".join(f"{kind}_temp_path {kind};" for kind in kinds)
        (self.folder / "nginx.conf").write_text(
            "daemon off; master_process off; pid nginx.pid; events {}\n"
            f"http {{ access_log off; {scratch}\n{site}}}"
        )
        options = ["-p", self.folder, "-c", "nginx.conf", "-e", "stderr"]
        self.process = subprocess.Popen([self.program, *options])
        until(lambda: _listens(self.port))
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
