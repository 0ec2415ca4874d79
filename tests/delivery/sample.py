"""`python -m tests.delivery.sample` stores what the daemon leaves on its topics, for later releases to open.

Run it once for each new version of the stored state. A sample of a released version is never made again.
"""

import tempfile
import zipfile
from pathlib import Path

from streamkm.simulate.fleet import CALM, Fleet
from streamkm.snapshot import VERSION
from tests.broker import Broker
from tests.delivery.rig import Rig
from tests.fixtures_kafka import create, until

FOLDER = Path(__file__).with_name("samples")
TOPIC = "stored-sample"  # the state names its input topic


def main():
    with tempfile.TemporaryDirectory() as folder, Broker(folder) as broker:
        rig = Rig(broker.address, TOPIC)
        rig.fleet = Fleet(entities=2, metrics=4, step=20)
        create(broker.address, TOPIC)
        # The checkpoint holds a named mode and an open incident, and the journal a mute and more rows.
        for steps, end in (CALM + 3, "stop"), (2, "kill"):
            rig.send(steps)
            replica = rig.start()
            rig.settle()
            if end == "stop":
                pipeline = replica.attached[0]
                mode = pipeline.models.modes(pipeline.entities.slots["api-1"])[0]
                command = rig.command("name", "api-1", mode=mode.id, name="everyday")
            else:
                command = rig.command("mute", "db-*", duration=3600)
            until(lambda: command in str(rig.values(rig.names.replies)))  # noqa: B023
            getattr(replica, end)()
        FOLDER.mkdir(exist_ok=True)
        with zipfile.ZipFile(FOLDER / f"version-{VERSION}.zip", "w", zipfile.ZIP_DEFLATED) as sample:
            sample.writestr("input.jsonl", b"\n".join(rig.sent))
            for (_, key), value in rig.state().items():
                sample.writestr(f"state/{key}", value)


if __name__ == "__main__":
    main()
