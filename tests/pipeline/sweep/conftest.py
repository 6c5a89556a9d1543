import pytest

from mpsim.pipeline.tracking import Tracker
from mpsim.pipeline.tracking.store import Store


@pytest.fixture
def outbox_only(monkeypatch):
    """Records stay in the outbox, since MLflow would take most of the time of a test that is not about it."""
    monkeypatch.setattr(Tracker, "_deliver", lambda tracker: None)
    monkeypatch.setattr(Store, "_read", lambda store, *arguments: {})
