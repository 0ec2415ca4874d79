import pytest

from tests.delivery.rig import Rig


@pytest.fixture
def rig(broker, topic, monkeypatch):
    """A deployment whose input topic does not exist yet."""
    monkeypatch.setattr("streamkm.kafka.intake._WAIT_MS", 20)
    deployment = Rig(broker, topic)
    yield deployment
    for replica in deployment.replicas:
        replica.kill()
