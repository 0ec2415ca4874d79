"""The `streamkm` command. Each subcommand is a module that is imported only when it runs."""

import ctypes
import platform
import sys
from collections.abc import Sequence
from importlib import import_module

from streamkm.cli.arguments import parser
from streamkm.errors import UserError


def main(arguments: Sequence[str] | None = None) -> int:
    options = parser().parse_args(arguments)
    _keep_freed_memory()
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


def _keep_freed_memory() -> None:
    """glibc would hand each batch's buffers back, and then fault them in again for the next."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 256 << 20)
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 << 20)
