import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from streamkm.kafka.batches import Batch
from streamkm.kafka.intake import cut
from streamkm.records import Messages


def batch(source, offsets):
    messages = Messages.of([b"%d" % offset for offset in offsets])
    messages.position[:] = offsets
    return Batch(source, messages, 0, 100, 100, ["damage"])


@given(st.lists(st.sets(st.integers(0, 98)).map(sorted), max_size=3), st.integers(0, 100), st.integers(1, 30))
def test_cutting_keeps_each_message_in_order_and_no_piece_spans_the_mark(offsets, mark, size):
    batches = [batch(f"t/{number}", own) for number, own in enumerate(offsets)]
    steps = cut(batches, {one.source: mark for one in batches}, size)
    assert steps
    assert all(sum(len(piece.messages) for piece in step.values()) <= 3 * (size + 1) for step in steps)
    for whole, own in zip(batches, offsets, strict=True):
        pieces = [step[whole.source] for step in steps if whole.source in step]
        assert [int(piece.messages[i]) for piece in pieces for i in range(len(piece.messages))] == own
        assert [0, *(piece.next for piece in pieces)] == [*(piece.first for piece in pieces), 100]
        assert [damage for piece in pieces for damage in piece.damaged] == ["damage"]
        for piece in pieces:
            position = piece.messages.position
            assert np.all((piece.first <= position) & (position < piece.next))
            assert len(set(position < mark)) <= 1
