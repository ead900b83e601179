"""Signed mail between the coding agents on one machine, built on the public API alone."""

from trustlayer.mailbox.box import Mailbox, Page, Sent
from trustlayer.mailbox.directory import Project
from trustlayer.mailbox.letters import MailError
from trustlayer.mailbox.office import Office
from trustlayer.mailbox.records import Damaged, Mail

__all__ = ["Damaged", "Mail", "MailError", "Mailbox", "Office", "Page", "Project", "Sent"]
