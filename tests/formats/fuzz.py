"""Mutated messages through both paths: `NUMBA_BOUNDSCHECK=1 python -m tests.formats.fuzz [ROUNDS [SEED]]`.

Give it a kernel cache of its own, as test_fast.py does.
"""

import json
import random
import re
import sys

import numpy as np
import pytest

from streamkm.formats.fast import scan
from streamkm.records import Messages
from tests.formats.corpus import CASES, T0, decoder, dump, whole

WORDS = [
    *b"0 -0 -0.0 1 2 01 1. .5 +1 - 1e5 1E+2 1e 1e308 1e-400 1e999 9007199254740993".split(),
    *b"9000000 9000002 0.1e101 1767225600123 7289654400 null true NaN -Infinity nan t 5i".split(),
    *(b'""', b'"7"', b'" 7"', b'"1.2.3"', b"18446744073709551615"),
    *b'{ } [ ] {} [] , : " \\ \\" \\u0061 \\ud800 = # web-7 host entity incremental value'.split(),
    *b"2026-02-29T00:00:00Z 2028-02-29T23:59:59.999999999-23:59 1970-01-01T00:00:00+01:00".split(),
    *(
        b"",
        b" ",
        b"\n",
        b"\0",
        b"\xff",
        b"\xef\xbb\xbf",
        "é".encode(),
        "\u1000".encode(),
        b"9" * 5000,
        b"x" * 300,
    ),
]
TOKEN = re.compile(rb'"[^"]*"|[\w.:+-]+|.', re.DOTALL), re.compile(rb"[\w.+-]+"), re.compile(rb"[0-9]")


def shuffled(value, rng):
    if isinstance(value, dict):
        return {key: shuffled(value[key], rng) for key in rng.sample(list(value), len(value))}
    return [shuffled(item, rng) for item in value] if isinstance(value, list) else value


def mutated(payload, seeds, rng):
    at = rng.randrange(len(payload) + 1)
    match rng.randrange(10):
        case 0:
            return payload[:at]
        case 1:
            return payload[:at] + rng.randbytes(1) + payload[at + 1 :]
        case 2:
            return payload[:at] + rng.choice(WORDS) + payload[at:]
        case 3:
            return payload + rng.choice(seeds)
        case 4:  # swap or repeat what lies between commas
            parts = re.split(rb"([, ])", payload)
            first, second = (rng.randrange(0, len(parts), 2) for _ in range(2))
            parts[first], parts[second] = parts[second], parts[rng.choice([first, second])]
            return b"".join(parts)
        case 5:
            try:
                return dump(shuffled(json.loads(payload), rng))
            except ValueError:
                return payload[:at] + rng.randbytes(8) + payload[at + 8 :]
    pattern = rng.choice(TOKEN)
    if not (tokens := list(pattern.finditer(payload))):
        return payload
    start, end = rng.choice(tokens).span()
    return (
        payload[:start]
        + (b"%d" % rng.randrange(10) if pattern is TOKEN[2] else rng.choice(WORDS))
        + payload[end:]
    )


def fuzz(case, rounds, rng):
    """Returns how many mutants the compiled path read."""
    settings, seeds = CASES[case]
    largest = 2 * max(map(len, seeds)) + rng.choice([0, 6000])
    settings = settings | {"limits": {"message_bytes": largest, "values": 40}}
    fast, general = decoder(**settings), decoder(learn=False, **settings)
    fast.decode(Messages.of(seeds, time=T0 + 0.5))
    before = fast.general
    for _ in range(rounds):
        payload = rng.choice(seeds)
        for _ in range(rng.choice([1, 1, 2, 3])):
            payload = mutated(payload, seeds, rng)
        if rng.random() < 0.05:  # end at the very end of the kernels' buffer
            payload = payload.rjust(largest, b" ")
        messages = Messages.of([payload], time=rng.choice([np.nan, T0 + 0.5, T0 + 0.5]))
        assert whole(fast.decode(messages)) == whole(general.decode(messages)), (case, payload)
    return rounds - (fast.general - before)


def main(rounds=1000, seed=0):
    with pytest.raises(IndexError):  # or else NUMBA_BOUNDSCHECK is not on
        scan.word(np.zeros(8, np.uint8), 1)
    for case in CASES:
        compiled = fuzz(case, rounds, random.Random(f"{case}{seed}"))
        print(case, compiled)
        assert compiled > rounds / 20


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
