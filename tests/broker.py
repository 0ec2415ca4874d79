"""A real single-node Apache Kafka on loopback, run from its Maven jars.

`python -m tests.broker --port 19092` serves until it gets a signal.
"""

import argparse
import base64
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

VERSION = "4.4.0"
POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>streamkm</groupId><artifactId>broker</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>{VERSION}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
"""
# The first-tier compiler and the serial collector start soonest, and leave the CPU to what is under test.
JVM = ["-Xmx768m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"]
PROPERTIES = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "share.coordinator.state.topic.replication.factor": 1,
    "share.coordinator.state.topic.min.isr": 1,
    "group.initial.rebalance.delay.ms": 0,
    "log.cleaner.dedupe.buffer.size": 16 << 20,
}


def missing():
    """Why no broker can start on this machine, or None."""
    if not shutil.which("java"):
        return "Kafka needs Java 17 or later, and `java` is not on the PATH"
    if not _libraries().exists() and not shutil.which("mvn"):
        return "Kafka's jars are fetched with Maven, and `mvn` is not on the PATH"
    return None


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def _libraries():
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "streamkm", f"kafka-{VERSION}")


def _classpath():
    libraries = _libraries()
    if not libraries.exists():
        print(f"Fetching Apache Kafka {VERSION} into {libraries}", file=sys.stderr)
        libraries.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=libraries.parent) as folder:
            Path(folder, "pom.xml").write_text(POM)
            fetch = ["mvn", "-q", "-B", "dependency:copy-dependencies", "-DoutputDirectory=jars"]
            subprocess.run(fetch, cwd=folder, stdout=sys.stderr, check=True)
            if not libraries.exists():
                Path(folder, "jars").rename(libraries)
    return str(libraries / "*")


class Broker:
    """Keeps its data in `folder` and its ports over a restart.

    `listeners` maps the names of further listeners to their security protocols.
    """

    def __init__(self, folder, port=None, properties=None, listeners=None):
        self.folder = Path(folder)
        protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **(listeners or {})}
        self.addresses = {name: f"127.0.0.1:{free_port()}" for name in protocols}
        self.address = self.addresses["PLAINTEXT"] = f"127.0.0.1:{port or free_port()}"
        self.properties = {
            **PROPERTIES,
            "log.dirs": self.folder / "data",
            "listeners": ",".join(f"{name}://{address}" for name, address in self.addresses.items()),
            "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
            "controller.quorum.voters": f"1@{self.addresses['CONTROLLER']}",
            **(properties or {}),
        }
        self.process = None

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.stop(signal.SIGKILL)
            raise
        return self

    def __exit__(self, *_):
        self.stop(signal.SIGKILL)

    def start(self):
        """Return once the broker serves clients."""
        self.folder.mkdir(parents=True, exist_ok=True)
        config, log = self.folder / "server.properties", self.folder / "broker.log"
        config.write_text("".join(f"{key}={value}\n" for key, value in self.properties.items()))
        java = ["java", *JVM, "-cp", _classpath()]
        if not (self.folder / "data" / "meta.properties").exists():
            cluster = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
            tool = ["kafka.tools.StorageTool", "format", f"--cluster-id={cluster}", f"--config={config}"]
            done = subprocess.run([*java, *tool], capture_output=True, text=True)
            if done.returncode:
                raise RuntimeError(f"Kafka could not format its storage:\n{done.stderr[-3000:]}")
        with log.open("w") as output:
            self.process = subprocess.Popen([*java, "kafka.Kafka", config], stdout=output, stderr=output)
        deadline = time.monotonic() + 300
        while "Kafka Server started" not in (text := log.read_text()):
            if self.process.poll() is not None or time.monotonic() > deadline:
                errors = [line for line in text.splitlines() if "Exception" in line or "ERROR" in line]
                raise RuntimeError("Kafka did not start:\n" + ("\n".join(errors[:10]) or text[-3000:]))
            time.sleep(0.1)

    def stop(self, how=signal.SIGTERM):
        if self.process:
            self.process.send_signal(how)
            self.process.wait()

    def restart(self, how=signal.SIGTERM):
        self.stop(how)
        self.start()


def main():
    parser = argparse.ArgumentParser(description="Run Apache Kafka on loopback, with throwaway data.")
    parser.add_argument("--port", type=int, default=19092)
    port = parser.parse_args().port
    if reason := missing():
        sys.exit(reason)
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, lambda *_: sys.exit())
    try:
        with tempfile.TemporaryDirectory(prefix="streamkm-kafka-") as folder, Broker(folder, port) as broker:
            print(f"ready {broker.address}", flush=True)
            sys.exit(f"Kafka ended with status {broker.process.wait()}")
    except (RuntimeError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
