"""What the fuzzers in fuzz/ found, each with the rest of its kind."""

import base64
import io

import pytest

from trustlayer.reader import read_envelopes


def found_in(text):
    return [item.data for item in read_envelopes(io.BytesIO(text.encode()))]


@pytest.mark.parametrize("comment", [" # note", ' # a "note"'])
@pytest.mark.parametrize("around", ["{}", '"{}"', "'{}',"])
def test_a_comment_may_follow_an_end_that_was_wrapped(world, around, comment):
    for size in range(3):  # each length of padding
        frame = bytes(world.message("x" * size))
        text = around.format("tl1." + base64.b64encode(frame).decode())
        for at in range(len(text) - 5, len(text)):
            if text[at] != ",":
                for saved in (f"{text[:at]}\n{text[at:]}", f"{text[:at]}{comment}\n{text[at:]}"):
                    assert found_in(saved + comment) == [frame]


def test_a_comment_does_not_excuse_a_stray_quote(world):
    frame, stray = found_in(f'"{(message := world.message())}" # note\n"')
    assert (frame, stray.code) == (bytes(message), "malformed")
