from functools import cache

import pytest

from rail_gis.vehicle import recording

load_model_once = cache(recording.load_model)


@pytest.fixture(autouse=True)
def cache_models(monkeypatch):
    """Compile each bundled model once for all tests of runs."""
    monkeypatch.setattr(recording, "load_model", load_model_once)
