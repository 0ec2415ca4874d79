"""Where output goes: never over an input, and only once it is whole."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

from streamkm.errors import UserError

STDOUT = "-", "/dev/stdout"


def refuse_clashes(inputs: Sequence[str], outputs: Mapping[str, str]) -> None:
    """Check that each output, given by its flag, is a file of its own."""
    taken = {_identity(name, 0): "an input" for name in inputs}
    for flag, name in outputs.items():
        identity = _identity(name, 1)
        if identity in taken and name != os.devnull:
            raise UserError(f"{flag} {name} would overwrite {taken[identity]}: choose another name.")
        taken[identity] = f"the output of {flag}"


def _identity(name: str, descriptor: int) -> object:
    try:
        status = os.fstat(descriptor) if name == "-" else Path(name).stat()
    except OSError:
        return os.path.realpath(name)
    return status.st_dev, status.st_ino


@contextmanager
def replacing(name: str) -> Iterator[Path]:
    """Give a path to write to, whose content goes to `name` only if the block succeeds."""
    target = Path(name)
    is_stream = name in STDOUT or (target.exists() and not target.is_file())
    if target.is_dir():
        raise UserError(f"Cannot write {name}: it is a folder. Name a file in it.")
    if target.exists() and not os.access(target, os.W_OK):
        raise UserError(f"Cannot write {name}: it is read-only.")
    try:
        folder = tempfile.TemporaryDirectory(
            prefix=".streamkm-", dir=None if is_stream else target.resolve().parent
        )
    except OSError as error:
        raise UserError(f"Cannot write {name}: {error.strerror}.") from error
    with folder:
        draft = Path(folder.name, target.name)
        yield draft
        if is_stream:
            stream = nullcontext(sys.stdout.buffer) if name in STDOUT else target.open("ab")
            with draft.open("rb") as content, stream as sink:
                shutil.copyfileobj(content, sink)
        else:
            if target.exists():
                shutil.copymode(target, draft)
            shutil.move(draft, target.resolve())
