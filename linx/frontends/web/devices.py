"""The devices that are signed in and the addresses that sign one in: list, add and revoke."""

from urllib.parse import urlsplit

import segno

from linx.frontends.web.guard import is_loopback, sign_in_address
from linx.frontends.web.handler import ActionResult, PageContext, WebPage


async def show(context: PageContext) -> WebPage:
    keys = context.app.web.access.current()[::-1]
    facts = {
        "devices": [key for key in keys if key.is_device],
        "addresses": [key for key in keys if not key.is_device],
        "own": context.device,
    }
    return WebPage("devices.html", context.translator("web.devices"), facts, section="devices")


async def add(context: PageContext) -> WebPage:
    """Make a sign-in address, and show it this once: only its hash is kept."""
    web = context.app.web
    address = sign_in_address(web.link() or context.origin, web.access.new_address())
    code = segno.make_qr(address, error="m").svg_data_uri(light="#fff", omitsize=True)
    facts = {
        "address": address,
        "code": code,
        "is_local": is_loopback(urlsplit(address).hostname or ""),
    }
    return WebPage(
        "new_device.html", context.translator("web.device.add"), facts, section="devices"
    )


async def revoke(context: PageContext) -> ActionResult:
    context.app.web.access.revoke(context.path["id"])
    return ActionResult("/devices", context.translator("web.revoked"))
