"""The `streamkm` command. Each subcommand is a module that is imported only when it runs."""

import sys
from collections.abc import Sequence
from importlib import import_module

from streamkm.cli.arguments import parser
from streamkm.errors import UserError


def main(arguments: Sequence[str] | None = None) -> int:
    options = parser().parse_args(arguments)
    try:
        import_module(f"streamkm.cli.{options.module}").main(options)
    except BrokenPipeError:
        return 141
    except (UserError, OSError) as error:
        print(f"streamkm: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
