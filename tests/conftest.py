import os
from pathlib import Path

from workers.core.threads import set_up_process

set_up_process()
for variable in [name for name in os.environ if name.startswith("GAMETRICS_")]:
    if not variable.startswith("GAMETRICS_TEST_"):  # a test must never reach a real server's data
        del os.environ[variable]

import pytest  # noqa: E402
from hypothesis import settings as hypothesis_settings  # noqa: E402

from tests.support.needs import need  # noqa: E402
from tests.support.services import Postgres, Redis  # noqa: E402
from workers.catalogue import ANALYSES  # noqa: E402
from workers.settings import Settings  # noqa: E402

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40)
hypothesis_settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The public data sets that docs/models.md lists."""
    folder = os.environ.get("GAMETRICS_TEST_DATA")
    need(folder and Path(folder).is_dir(), "GAMETRICS_TEST_DATA names no folder of public data")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def examples(tmp_path_factory):
    """For each kind, the simulated example's paths and settings."""
    folder = tmp_path_factory.mktemp("examples")
    return {kind: analysis.write_example(folder) for kind, analysis in ANALYSES.items()}


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as service:
        yield service


@pytest.fixture
def redis():
    with Redis() as service:
        yield service


@pytest.fixture(params=["default", "redis+postgresql"])
def settings(request, tmp_path):
    """An empty server's settings, on each pair of database and broker."""
    urls = {}
    if request.param != "default":
        urls["database_url"] = request.getfixturevalue("postgres").new_database()
        urls["broker_url"] = request.getfixturevalue("redis").url
    return Settings(data=tmp_path / "data", port=0, lease_seconds=4, **urls)


@pytest.fixture
def page(tmp_path):
    """Chromium, logged in to a new server."""
    from tests.support.browser import first_visit
    from tests.support.program import Server

    with Server(Settings(data=tmp_path / "data", port=0)) as server, first_visit(server) as opened:
        yield opened


@pytest.fixture
def night(portal, tmp_path):
    from tests.support.night import Night

    return Night(portal, tmp_path / "scanner")


@pytest.fixture
def portal(settings):
    from tests.support.portal import Portal

    opened = Portal(settings)
    yield opened
    opened.lab.database.engine.dispose()
