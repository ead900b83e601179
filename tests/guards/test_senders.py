import pytest

from trustlayer.guards import same_sender

OWNER = {"number": "+15550100", "uuid": "u-1"}


@pytest.mark.parametrize(
    ("number", "uuid", "same"),
    [
        ("+15550100", "u-1", True),
        (None, "u-1", True),
        ("+15550100", None, True),
        (None, None, False),
        ("+15550100", "u-2", False),
        ("+15550199", "u-1", False),
        ("u-1", None, False),
        ("", "u-1", False),
        (["+15550100"], "u-1", False),
    ],
)
def test_one_identifier_is_present_and_all_present_match(number, uuid, same):
    assert same_sender(OWNER, number=number, uuid=uuid) is same


@pytest.mark.parametrize(
    ("expected", "seen"),
    [({}, {}), ({"a": ""}, {"a": ""}), ({"a": None}, {"a": None}), (OWNER, {"uuid": "u-1"})],
)
def test_leaving_an_identifier_out_is_misuse(expected, seen):
    with pytest.raises(ValueError):
        same_sender(expected, **seen)
