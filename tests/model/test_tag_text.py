import re

from hypothesis import given, settings
from hypothesis import strategies as st

from steady_ecs.model.tag_text import note_of, note_tags

PIECES = st.sampled_from(["aws:", "AWS:", " ", "=2C", "=", "x" * 85]) | st.text(max_size=2)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(PIECES, max_size=11).map("".join))
def test_any_note_fits_in_tags_and_comes_back_whole(note):
    tags = note_tags(note)
    assert note_of(tags) == note
    for value in tags.values():
        assert re.fullmatch(r"[A-Za-z0-9 _.:/=+@-]{1,256}", value)
        assert value == value.strip() and not value.lower().startswith("aws:")
