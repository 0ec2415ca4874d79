"""The status page's settings."""

from pydantic import Field

from streamkm.settings import Address, Listen, Section


class StatusSettings(Section):
    enabled: bool = Field(True, description="Serve the status page.")
    listen: Listen = Field(
        Address("127.0.0.1", 9465), description="Its address. It is read-only, and asks for no password."
    )
