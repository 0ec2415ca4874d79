import pytest

from tests.delivery.rig import Rig


@pytest.fixture
def rig(broker, topic):
    """A deployment whose input topic does not exist yet."""
    deployment = Rig(broker, topic)
    yield deployment
    for replica in deployment.replicas:
        replica.kill()
