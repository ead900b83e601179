import pytest

import trustlayer as tl
from trustlayer.scope_file import parse_scope

EXPECTED = {
    "search": tl.Anything(),
    "pay": {
        "amount": tl.Range(max=50, total=100),
        "to": tl.OneOf("a", "b"),
        "currency": tl.OneOf("EUR"),
        "memo": tl.Maybe(tl.Anything()),
    },
}
TOML = """search = "any"
[pay]
amount = { range = { max = 50, total = 100 } }
to = { one_of = ["a", "b"] }
currency = "EUR"
memo = { maybe = { any = true } }
"""
JSON = """{"search": "any", "pay": {"amount": {"range": {"max": 50, "total": 100}},
"to": {"one_of": ["a", "b"]}, "currency": "EUR", "memo": {"maybe": {"any": true}}}}"""


@pytest.mark.parametrize("text", [TOML, JSON])
def test_toml_and_json_say_the_same(tmp_path, text):
    (tmp_path / "scope").write_text(text, encoding="utf-8-sig")
    assert tl.load_scope(tmp_path / "scope") == EXPECTED


def test_a_json_list_names_actions():
    assert parse_scope('["search"]') == {"search": tl.Anything()}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[pay]\nto = ['a']", "pay: to: a list is ambiguous"),
        (
            "[pay]\nn = { range = { maxx = 5 } }",
            "pay: n: range: unknown key maxx; did you mean max",
        ),
        ("[pay]\nn = { range = { max = '5' } }", "pay: n: range: min and max must be numbers"),
        ("[pay]\nn = { any = false }", "pay: n: any: expected true"),
        ("[pay]\nn = { any = true, under = '/' }", "pay: n: expected a table with exactly one"),
        ("[pay]\nn = {}", "pay: n: expected a table with exactly one"),
        ("[pay]\nday = 2026-01-01", "pay: day: cannot sign a date"),
        ("pay = false", "pay: expected a table"),
        ('{"pay": {"n": {"range": {"max": null}}}}', "pay: n: range: a value is null"),
        ('{"pay": {"n": 1}, "pay": "any"}', "given twice"),
        ("", "at least one action"),
    ],
)
def test_an_error_names_the_action_and_argument(text, words):
    with pytest.raises(ValueError, match=words):
        parse_scope(text)
