import os
import shutil
from functools import partial
from pathlib import Path
from unittest.mock import patch

from workers.core.threads import set_up_process

set_up_process()
for variable in [name for name in os.environ if name.startswith("GAMETRICS_")]:
    if not variable.startswith("GAMETRICS_TEST_"):  # a test must never reach a real server's data
        del os.environ[variable]

import pytest  # noqa: E402
from hypothesis import settings as hypothesis_settings  # noqa: E402
from jinja2 import FileSystemBytecodeCache  # noqa: E402
from sqlalchemy import make_url  # noqa: E402
from werkzeug.security import generate_password_hash  # noqa: E402

from tests.support.needs import need  # noqa: E402
from tests.support.services import Postgres, Redis  # noqa: E402
from workers.catalogue import ANALYSES  # noqa: E402
from workers.settings import Settings  # noqa: E402
from workers.store.database import Database  # noqa: E402

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40)
hypothesis_settings.load_profile("seeded")

QUICK_ON_POSTGRESQL = (
    "tests/workers/jobs/",
    "tests/workers/store/",
    "tests/server/test_studies.py",
)
"""The PostgreSQL variant of any other test is marked slow."""
SLOW_CASES = (
    "test_fine_tuning_helps_on_a_slide_that_it_never_saw_and_learns_a_class",
    "test_each_recipe_makes_a_model_that_an_analysis_can_use[fine-tune]",
    "test_a_model_is_trained_on_reviews_promoted_and_rolled_back[follicles-",
    "test_the_interval_covers_the_truth[1500-",
    "test_neither_stain_nor_crop_size_decides[normality-",
)
"""How the names of further slow tests begin. A quick test covers the same feature as each."""


def pytest_collection_modifyitems(items):
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        on_postgresql = parameters.get("settings") == "redis+postgresql"
        is_repeat = on_postgresql and not item.nodeid.startswith(QUICK_ON_POSTGRESQL)
        if is_repeat or item.name.startswith(SLOW_CASES):
            item.add_marker("slow")


@pytest.fixture(scope="session", autouse=True)
def train_on_one_thread():
    """Torch's threads wait for each other, which is ten times slower on cores that are shared."""
    with patch("torch.set_num_threads"):
        yield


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


def migrated(url):
    (database := Database(url)).migrate()
    database.engine.dispose()
    return make_url(url).database


@pytest.fixture(scope="session")
def sqlite_template(tmp_path_factory):
    """The path of a database with empty tables. Copying it is quicker than migrating."""
    return migrated(f"sqlite:///{tmp_path_factory.mktemp('template') / 'gametrics.db'}")


@pytest.fixture(scope="session")
def postgres_template(postgres):
    """The name of a database with empty tables."""
    return migrated(postgres.new_database())


@pytest.fixture(scope="session")
def compiled_templates(tmp_path_factory):
    return FileSystemBytecodeCache(tmp_path_factory.mktemp("jinja"))


@pytest.fixture
def portal(request, settings, compiled_templates, monkeypatch):
    from server.auth import accounts
    from tests.support.portal import Portal

    if settings.database_url:
        template = request.getfixturevalue("postgres_template")
        settings.database_url = request.getfixturevalue("postgres").new_database(template)
    else:
        settings.data.mkdir(mode=0o700, exist_ok=True)
        shutil.copy(request.getfixturevalue("sqlite_template"), settings.data)
    quick_hash = partial(generate_password_hash, method="pbkdf2:sha256:1")
    monkeypatch.setattr(accounts, "generate_password_hash", quick_hash)
    opened = Portal(settings)
    opened.app.jinja_env.bytecode_cache = compiled_templates
    yield opened
    opened.lab.database.engine.dispose()
