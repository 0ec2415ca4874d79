"""Entity names that arrive as a NumPy array, coded without a Python object for each row."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamkm.arrays import Bytes, Codes, Ints
from streamkm.formats.vocabulary import Vocabulary, slot_of
from streamkm.jit import kernel
from streamkm.rows import Labels


def coded(names: NDArray[Any], vocabulary: Vocabulary) -> Labels[str]:
    """Raises ValueError for a name that is empty, or is not valid text."""
    texts = np.require(names, np.str_, ["C", "A", "W"])
    codes = _known(texts.view(np.uint32).reshape(len(texts), texts.itemsize // 4), *vocabulary.table)
    rows = np.flatnonzero(codes < 0)
    new = texts[rows].tolist()
    if not all(new):
        raise ValueError(f"row {rows[new.index('')]} has an empty entity name")
    "".join(new).encode()  # before the vocabulary changes
    codes[rows] = list(map(vocabulary.of_name, new))
    return Labels(codes, vocabulary.names)


@kernel
def _known(letters: NDArray[np.uint32], slots: Codes, edges: Ints, pool: Bytes, seed: int) -> Codes:
    """-1 for a name that is new, or is not ASCII."""
    codes = np.empty(len(letters), np.int32)
    text = np.zeros(letters.shape[1] + 8, np.uint8)  # names are read eight bytes at a time
    for row in range(len(letters)):
        length = bits = 0
        for at in range(letters.shape[1]):
            text[at] = letters[row, at]
            bits |= letters[row, at]
            length = at + 1 if letters[row, at] else length
        codes[row] = slots[slot_of(slots, edges, pool, seed, text, 0, length)] if bits < 128 else -1
    return codes
