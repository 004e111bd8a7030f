"""One alert, as an HTTP request."""

import json
import urllib.error
import urllib.request
from http.client import HTTPException
from typing import Any

from rollscope.processors.alerts.config import Webhook
from rollscope.schemas.replies import Alert

_TIMEOUT = 10


class NotDelivered(Exception):
    """Its message never holds the webhook's address, which is often a secret."""


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: Any) -> None:
        """Following one would turn the POST into a GET, and count the alert as sent."""


def _slack(alert: Alert) -> bytes:
    def plain(text: str) -> str:  # So that <!channel> in a name stays text.
        return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")

    text = f"[{alert.severity}] {plain(alert.label)}: {plain(alert.text)} <{plain(alert.link)}|Chart>"
    return json.dumps({"text": text, "unfurl_links": False}).encode()


def send(webhook: Webhook, dashboard: str, alert: Alert) -> None:
    alert = alert.model_copy(update={"link": (webhook.dashboard or dashboard).rstrip("/") + alert.link})
    body = _slack(alert) if webhook.format == "slack" else alert.model_dump_json().encode()
    headers = {"Content-Type": "application/json", "Idempotency-Key": alert.id}
    try:
        request = urllib.request.Request(webhook.url, body, headers)
        urllib.request.build_opener(_NoRedirects).open(request, timeout=_TIMEOUT).close()
    except urllib.error.HTTPError as error:
        error.close()
        raise NotDelivered(f"it answered {error.code}") from None
    except (OSError, HTTPException) as error:
        raise NotDelivered(
            f"it cannot be reached ({type(getattr(error, 'reason', error)).__name__})"
        ) from None
