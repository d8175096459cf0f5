"""The one table of addresses. Notifications link to them, so they stay as they are."""

from linx.frontends.web import devices, home, inbox, review, runs, threads
from linx.frontends.web.handler import Handler

ROUTES: tuple[tuple[str, str, Handler], ...] = (
    ("GET", "/", home.show),
    ("GET", "/requests/{id}", inbox.show_request),
    ("POST", "/requests/{id}", inbox.respond),
    ("GET", "/runs", runs.show_list),
    ("GET", "/runs/{run_id}", runs.show_run),
    ("GET", "/runs/{run_id}/task", runs.show_task),
    ("GET", "/runs/{run_id}/log", runs.show_log),
    ("POST", "/runs/{run_id}/instruct", runs.instruct),
    ("POST", "/runs/{run_id}/retry-now", runs.retry_now),
    ("POST", "/runs/{run_id}/stop", runs.stop),
    ("GET", "/runs/{run_id}/review", review.show),
    ("GET", "/runs/{run_id}/diff", review.show_diff),
    ("POST", "/runs/{run_id}/redo", review.redo),
    ("GET", "/threads", threads.show_list),
    ("GET", "/threads/{id}", threads.show_thread),
    ("GET", "/devices", devices.show),
    ("POST", "/devices", devices.add),
    ("POST", "/devices/{id}/revoke", devices.revoke),
)
