"""Delivery between machines. Webhooks and outbound requests need no extra."""

from trustlayer.relay.callbacks import Attempt, challenge_callback, deliver_callback
from trustlayer.relay.evidence import fetch_evidence
from trustlayer.relay.faults import Fault, RequestFailed
from trustlayer.relay.outbound import Outbound, Response
from trustlayer.relay.receiver import Answer, WebhookReceiver
from trustlayer.relay.webhooks import Webhook, new_webhook_secret, sign_webhook, verify_webhook

__all__ = [
    "Answer",
    "Attempt",
    "Fault",
    "Outbound",
    "RequestFailed",
    "Response",
    "Webhook",
    "WebhookReceiver",
    "challenge_callback",
    "deliver_callback",
    "fetch_evidence",
    "new_webhook_secret",
    "sign_webhook",
    "verify_webhook",
]
