import shutil

import pytest

from tests.broker import missing
from tests.kafka.secured import SecuredBroker


@pytest.fixture(scope="session")
def secured(tmp_path_factory):
    if reason := missing() or (not shutil.which("openssl") and "certificates are made with `openssl`"):
        pytest.skip(reason)
    with SecuredBroker(tmp_path_factory.mktemp("secured")) as broker:
        yield broker
