import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamkm.formats.names import coded
from streamkm.formats.vocabulary import Vocabulary


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.lists(st.text("ab\xe9\u0161", min_size=1, max_size=3))),
    st.sampled_from([object, "U3", ">U9"]),
)
def test_names_keep_their_text_from_batch_to_batch(batches, dtype):
    vocabulary = Vocabulary()
    for batch in batches:
        labels = coded(np.array(batch, dtype), vocabulary)
        assert [labels[row] for row in range(len(batch))] == batch


@pytest.mark.parametrize("name", ["", "\ud800"])
def test_a_bad_name_changes_nothing(name):
    vocabulary = Vocabulary()
    with pytest.raises(ValueError, match=r"empty|surrogates"):
        coded(np.array(["web-1", name]), vocabulary)
    assert not vocabulary.names
