"""The one HTML file that both the status page and the report are."""

from base64 import b64encode
from hashlib import sha256
from importlib.resources import files

import msgspec

_STYLES = "uplot/uPlot.min.css", "style.css"
_SCRIPTS = "uplot/uPlot.iife.min.js", "parts.js", "charts.js", "map.js", "overview.js", "entity.js", "app.js"


def page(report: object = None) -> bytes:
    """With no report inside it, the page asks the API. Its policy lets nothing else run or load."""
    style, script = ("\n".join(map(_static, names)) for names in (_STYLES, _SCRIPTS))
    return (
        _static("page.html")
        .format(
            digest=b64encode(sha256(script.encode()).digest()).decode(),
            style=style,
            report=msgspec.json.encode(report).decode().replace("<", "\\u003c"),
            script=script,
        )
        .encode()
    )


def _static(name: str) -> str:
    return files("streamkm.web").joinpath("static", name).read_text("utf-8")
