"""`python -m deploy.grafana` writes the dashboards that compose and the chart share."""

from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from deploy.grafana.daemon import daemon
from deploy.grafana.entity import entity
from deploy.grafana.fleet import fleet

FOLDER = Path(__file__).parents[1] / "helm/streamkm/files/dashboards"


def files() -> dict[str, str]:
    encoder = JSONEncoder(sort_keys=True, indent=1)
    return {
        f"{make.__name__}.json": encoder.encode(make().build()) + "\n" for make in (fleet, entity, daemon)
    }


if __name__ == "__main__":
    for name, text in files().items():
        (FOLDER / name).write_text(text)
