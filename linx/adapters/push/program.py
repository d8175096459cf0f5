"""Reads one JSON order from stdin, carries it out with Apprise, and prints how each URL fared.

The order has `urls`, `seconds`, and a `push` unless the URLs are only to be checked. The answer is
a JSON list with, for each URL, null or the cause of its failure.
"""

import json
import logging
import os
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Mapping
from urllib.parse import quote

import apprise
import truststore

# The parameter for the page that a tap opens, for the services of phones that have one.
_CLICK = {"ntfy": "click", "ntfys": "click", "bark": "click", "barks": "click", "pover": "url"}


class _Warnings(logging.Handler):
    """Keeps what Apprise warns of while it reads a URL."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.by_thread: defaultdict[int | None, list[str]] = defaultdict(list)

    def emit(self, record: logging.LogRecord) -> None:
        self.by_thread[record.thread].append(record.getMessage())


def _with_click(url: str, link: str) -> str:
    """Add the link as the page that a tap opens, unless the URL names one."""
    name = _CLICK.get(url.partition("://")[0].lower())
    if not (name and link) or f"?{name}=" in url or f"&{name}=" in url:
        return url
    return f"{url}{'&' if '?' in url else '?'}{name}={quote(link, safe='')}"


def _deliver(url: str, push: Mapping[str, str] | None, warnings: _Warnings) -> str | None:
    """Send to one URL, or only read it. Return the cause of a failure."""
    # With no image, a phone fetches nothing from Apprise's site to show the notification.
    asset = apprise.AppriseAsset(app_id="linx", app_desc="linx", image_url_mask="")
    services = apprise.Apprise(asset=asset)
    service = services.instantiate(_with_click(url, push["link"] if push else ""), asset=asset)
    if service is None:
        said = warnings.by_thread[threading.get_ident()]
        return f"Apprise cannot use this URL: {said[0]}" if said else "Apprise cannot use this URL"
    if push is None:
        return None
    services.add(service)
    with services.notify(push["body"], push["title"], body_format="text") as result:
        causes = (entry.message for entry in result.logs())
        return None if result else next(causes, "the service did not take it")


def main() -> None:
    order, warnings = json.load(sys.stdin), _Warnings()
    answer, sys.stdout = sys.stdout, sys.stderr
    logging.getLogger(apprise.LOGGER_NAME).addHandler(warnings)
    # A server of one's own often has a certificate that only the system's store vouches for.
    truststore.inject_into_ssl()
    # Loads every service now, so that a slow machine does not use up their time.
    apprise.Apprise.instantiate("json://localhost")
    causes: list[str | None] = [f"no answer in {order['seconds']:g} s" for _ in order["urls"]]

    def deliver(index: int, url: str) -> None:
        try:
            causes[index] = _deliver(url, order.get("push"), warnings)
        except Exception as error:
            causes[index] = f"Apprise failed with {type(error).__name__}"

    threads = [threading.Thread(target=deliver, args=each) for each in enumerate(order["urls"])]
    deadline = time.monotonic() + order["seconds"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0))
    print(json.dumps(causes), file=answer, flush=True)
    # An ordinary exit would wait for a request that hangs.
    os._exit(0)


if __name__ == "__main__":
    main()
