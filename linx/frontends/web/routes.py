"""The one table of addresses. Notifications link to them, so they stay as they are."""

from linx.frontends.web import devices, home, inbox, threads
from linx.frontends.web.visit import Handler

ROUTES: tuple[tuple[str, str, Handler], ...] = (
    ("GET", "/", home.show),
    ("GET", "/requests/{id}", inbox.show_request),
    ("POST", "/requests/{id}", inbox.respond),
    ("GET", "/threads", threads.show_list),
    ("GET", "/threads/{id}", threads.show_thread),
    ("GET", "/devices", devices.show),
    ("POST", "/devices", devices.add),
    ("POST", "/devices/{id}/revoke", devices.revoke),
)
