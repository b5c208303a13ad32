import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_dir():
    folder = os.environ.get("LMCTS_DATA_DIR")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs the real data sets: set LMCTS_DATA_DIR to their folder")
    return Path(folder)


@pytest.fixture(autouse=True)
def _without_gc_callbacks(request):
    """Hypothesis leaves one behind, and Python ignores a test's Ctrl-C that lands in it."""
    callbacks = [] if request.node.get_closest_marker("hypothesis") else gc.callbacks[:]
    del gc.callbacks[: len(callbacks)]
    yield
    gc.callbacks.extend(callbacks)
