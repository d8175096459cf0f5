"""`linx web`: pages rendered on the server, to watch and answer from a browser or a phone.

`start` is the SDK's way in. A request goes through three files. `server` listens. `guard` checks
Host, Origin, the body's size and the cookie, and sets the security headers; nothing gets past it
but to sign in. `site` then finds the handler in `routes`, the one table of addresses, and renders
what it returns.

A handler is `async def name(context) -> WebPage | ActionResult`, and `handler` has those types. A
GET returns a `WebPage`: a template and its facts. A POST returns an `ActionResult`: where to go
next, and a sentence to show. The handlers are in `home`, `inbox`, `runs`, `review`, `threads` and
`devices`. `activity` turns a Task's events into the steps on its page.

A page stays live without code of its own. The script asks for the same address as an event stream.
`site` then runs the handler again whenever something that it follows has changed, and sends the
whole page, which the script merges into the one on screen. Since each message is the whole state,
a page that reconnects has missed nothing and gets nothing twice. `watcher` is the one task that
looks for changes, for all pages together.

`rendering` holds Jinja's setup. `templates/` and `static/` need no build step, and every form
works without the script. A check, a diff and the attention list are drawn by the macros of the
HTML report, which every template has as `evidence`.
"""
