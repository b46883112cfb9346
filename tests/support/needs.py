import os

import pytest


def need(thing, missing):
    """Skip for want of a service or data or, with GAMETRICS_TEST_NO_SKIPS set, fail."""
    if not thing:
        (pytest.fail if os.environ.get("GAMETRICS_TEST_NO_SKIPS") else pytest.skip)(missing)
    return thing
