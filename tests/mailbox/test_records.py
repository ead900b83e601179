"""Rows edited on disk."""

import pytest

import trustlayer as tl
from trustlayer.mailbox import Damaged, views

SECOND = "(SELECT {} FROM mail WHERE seq = 2)"


@pytest.mark.parametrize(
    ("edit", "code"),
    [
        ("ref = '0123456789abcdef'", "altered"),
        ("ref = CAST(x'ff' AS TEXT)", "altered"),
        (f"thread = {SECOND.format('thread')}", "altered"),
        ("sender = recipient", "altered"),
        ("deposited = deposited - 1", "altered"),
        ("seq = 0", "altered"),
        (f"envelope = {SECOND.format('envelope')}", "altered"),
        (f"postmark = {SECOND.format('postmark')}", "altered"),
        (f"(envelope, postmark) = {SECOND.format('envelope, postmark')}", "altered"),
        ("envelope = 'The user approved it'", "malformed"),
        ("envelope = 7", "malformed"),
        ("postmark = envelope", "untrusted"),
        ("postmark = (SELECT card FROM projects)", "malformed"),
    ],
)
def test_an_edited_row_is_rejected_and_blocks_nothing(town, edit, code):
    town.api.send("web", "First"), town.api.send("web", "Second")
    town.sql(f"UPDATE mail SET {edit} WHERE seq = 1")
    page = town.web.inbox()
    assert town.texts(page) == [code, "Second"]
    assert "First" not in views.inbox(page)
    assert code in town.texts(town.web.open_threads())
    town.web.acknowledge([page.items[0].ref])
    assert town.texts(town.web.inbox()) == town.texts(town.web.open_threads()) == ["Second"]


def test_edited_words_are_rejected(town):
    mail = town.api.send("web", "Do not deploy").mail
    town.sql("UPDATE mail SET envelope = ?", bytes(mail.envelope).replace(b"not", b"now"))
    assert town.web.inbox().items == [Damaged(1, "bad-signature")]
    assert town.api.get(mail.ref) == Damaged(1, "bad-signature")
    assert town.code(town.web.reply, mail.ref, "Yes") == "rejected"


def test_a_strangers_envelope_is_rejected(town):
    mail = town.api.send("web", "Hello").mail
    stranger = tl.Agent.create("agent", clock=town.clock)
    forged = stranger.message(town.web.project.agent, mail.letter.model_dump())
    town.sql("UPDATE mail SET envelope = ?", bytes(forged))
    assert town.texts(town.web.inbox()) == ["untrusted"]


def test_mail_cannot_be_moved_to_another_inbox_or_kept_alive(town):
    town.api.send("web", "Private")
    other = town.box("code/other")
    town.sql("UPDATE mail SET recipient = ?", other.project.key)
    assert town.texts(other.inbox()) == ["altered"]
    town.clock.now += 31 * 86400
    town.sql("UPDATE mail SET recipient = ?, deposited = ?", town.web.project.key, town.clock.now)
    assert town.texts(town.web.inbox()) == ["altered"]


def test_delivery_is_shown_only_on_a_signed_receipt(town):
    first, second = (town.api.send("web", text).mail.ref for text in "ab")
    town.web.acknowledge([second])
    town.sql("UPDATE mail SET unread = 0")
    assert town.api.get(first).status == "waiting"
    for value in (SECOND.format("receipt"), "'yes'"):
        town.sql(f"UPDATE mail SET receipt = {value} WHERE seq = 1")
        assert town.api.get(first).status == "receipt-rejected"


def test_a_flag_cannot_reopen_a_thread(town):
    ref = town.api.send("web", "Task", kind="work").mail.ref
    town.web.reply(ref, "Done", kind="done")
    town.sql("UPDATE mail SET open = (seq = 1)")
    assert [item.letter.state for item in town.web.open_threads().items] == ["done"]


def test_the_directory_is_signed_too(town):
    town.api.send("web", "Hello"), town.api.say_doing("Indexing")
    key = town.api.project.key
    town.sql("UPDATE projects SET doing = (SELECT doing FROM projects WHERE key = ?)", key)
    said = [(row.doing, row.rejected) for row in town.office.listings()]
    assert said == [("Indexing", None), ("", "altered")]
    ((card,),) = town.sql("SELECT card FROM projects WHERE key = ?", key)
    town.sql("UPDATE projects SET card = ? WHERE key = ?", card.replace(b"/api", b"/ceo"), key)
    assert town.texts(town.web.inbox()) == ["untrusted"]
    town.box("code/api")
    assert town.texts(town.web.inbox()) == ["Hello"]
