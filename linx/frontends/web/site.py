"""Runs the handlers in `routes`, and answers with a page, an event stream or a redirect."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from functools import partial
from typing import TYPE_CHECKING

from sse_starlette import EventSourceResponse
from starlette.applications import Starlette
from starlette.datastructures import ImmutableMultiDict
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.routing import Route

from linx.domain.errors import BadInput, LinxError, NotFound
from linx.frontends.web.guard import BODY_LIMIT, safe_redirect_path
from linx.frontends.web.handler import ActionResult, Handler, PageContext, WebPage
from linx.frontends.web.rendering import LANGUAGE_COOKIE, Renderer, visible
from linx.frontends.web.routes import ROUTES
from linx.frontends.web.watcher import ChangeWatcher
from linx.presentation.report.page import evidence_parts
from linx.presentation.wording import Language
from linx.presentation.wording.errors import error_in

if TYPE_CHECKING:
    from linx.app import App

MAX_STREAMS = 200
# The script takes a longer silence for a lost connection.
_PING_SECONDS = 15
# A page that failed to render is tried again after this long.
_RETRY_SECONDS = 2
_ASSETS = {"/app.css": (".css", "text/css"), "/app.js": (".js", "text/javascript")}


class Site:
    """The pages behind the Guard. `asgi` serves them, and `watcher.run` keeps them live."""

    def __init__(self, app: "App", renderer: Renderer) -> None:
        self._app, self._renderer = app, renderer
        self.watcher = ChangeWatcher(app.web.revision)
        self._streams = 0
        # By device, the result of its last action, until the page that it leads to shows it.
        self._results: dict[str, ActionResult] = {}
        self.asgi = Starlette(
            routes=[
                *(Route(path, self._asset) for path in _ASSETS),
                Route("/language", self._set_language, methods=["POST"]),
                *(
                    Route(path, partial(self._respond, handler), methods=[method])
                    for method, path, handler in ROUTES
                ),
            ],
            exception_handlers={
                404: self._nothing_here,
                405: self._nothing_here,
                500: self._log_failure,
            },
        )
        self.asgi.router.redirect_slashes = False

    async def _respond(self, handler: Handler, request: Request) -> Response:
        accepts = request.headers.get("accept", "")
        if request.method == "GET" and accepts == "text/event-stream":
            if self._streams >= MAX_STREAMS:
                return Response(status_code=503)
            return EventSourceResponse(self._stream(handler, request), ping=0, send_timeout=60)
        context = self._page_context(request)
        result = await self._run(handler, request, context)
        if request.method == "POST":
            self.watcher.poll_now()
        if accepts == "application/json" and request.method == "POST":
            return self._json_form_response(request, context, result)
        if isinstance(result, ActionResult):
            self._results[context.device.id] = result
            return RedirectResponse(result.to, 303)
        said = self._results.pop(context.device.id, None)
        return HTMLResponse(*self._html(result, request, context, said))

    def _json_form_response(
        self, request: Request, context: PageContext, result: WebPage | ActionResult
    ) -> Response:
        """Tell the script how a form fared. It stays on its page unless `to` is another."""
        if isinstance(result, WebPage):
            message = result.facts.get("problem", result.title)
            return JSONResponse({"ok": False, "message": self._plain(message)}, result.status)
        stays = result.to.partition("#")[0] == request.headers.get("x-linx-page")
        if not stays:
            self._results[context.device.id] = result
        to = None if stays else result.to
        return JSONResponse({"ok": result.ok, "message": self._plain(result.message), "to": to})

    async def _stream(self, handler: Handler, request: Request) -> AsyncIterator[dict[str, str]]:
        """Yield the page now, and again whenever it differs, until its device is revoked."""
        self._streams += 1
        try:
            sent = ""
            while True:
                context, began = self._page_context(request, live=True), time.process_time()
                await context.follow("access", self._device_ids)
                if context.device.id not in await self._device_ids():
                    yield {"event": "revoked", "data": "revoked"}
                    return
                page = await self._run(handler, request, context)
                if isinstance(page, ActionResult):
                    yield {"event": "moved", "data": page.to}
                    return
                html, status = self._html(page, request, context)
                cost = time.process_time() - began
                if html != sent:
                    yield {"event": "page", "data": (sent := html)}
                # A large page of a busy run must leave time for everything else.
                await asyncio.sleep(min(cost, 1))
                if status >= 500:
                    await asyncio.sleep(_RETRY_SECONDS)
                    continue
                while not await self._changes_soon(context):
                    yield {"event": "ping", "data": "ping"}
        finally:
            self._streams -= 1

    async def _changes_soon(self, context: PageContext) -> bool:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_PING_SECONDS):
                await self.watcher.changed(context.followed)
                return True
        return False

    def _page_context(self, request: Request, *, live: bool = False) -> PageContext:
        return PageContext(
            app=self._app,
            translator=self._renderer.translator(request),
            device=request.state.device,
            origin=request.state.origin,
            path=request.path_params,
            query=request.query_params,
            form=ImmutableMultiDict(),
            live=live,
        )

    async def _run(
        self, handler: Handler, request: Request, context: PageContext
    ) -> WebPage | ActionResult:
        """Call a handler, and turn its failure into a page that says what went wrong."""
        try:
            if request.method == "POST":
                context.form = await _form_of(request)
            else:
                # Every page shows how many requests wait.
                await context.follow("inbox", self._waiting_ids)
            return await handler(context)
        except Exception as error:
            return self._problem(error, context)

    def _problem(self, error: Exception, context: PageContext) -> WebPage:
        status = 404 if isinstance(error, NotFound) else 400 if isinstance(error, BadInput) else 500
        problem = context.translator.naming_branch(
            error_in(context.translator.language, str(error))
        )
        if not isinstance(error, LinxError):
            problem = context.translator("web.unexpected", name=type(error).__name__, error=error)
            # A log that cannot be written must not hide the error that it was for.
            with contextlib.suppress(LinxError):
                problem += " " + context.translator("web.details", log=self._app.log(error))
        title = context.translator(f"web.problem.{status}")
        return WebPage("problem.html", title, {"problem": problem}, status=status)

    def _html(
        self,
        page: WebPage,
        request: Request,
        context: PageContext,
        said: ActionResult | None = None,
    ) -> tuple[str, int]:
        """Return a page in its frame, and its status."""
        waiting = context.followed["inbox"].seen if "inbox" in context.followed else ()
        query = request.url.query
        frame = {
            "translator": context.translator,
            "evidence": evidence_parts(context.translator),
            "said": said,
            "waiting_count": len(waiting) if isinstance(waiting, tuple) else 0,
            "here": request.scope["raw_path"].decode() + (f"?{query}" if query else ""),
            "is_live": request.method == "GET",
        }
        try:
            html = self._renderer.render(page.template, {**frame, "page": page, **page.facts})
        except Exception as error:
            page = self._problem(error, context)
            html = self._renderer.render(page.template, {**frame, "page": page, **page.facts})
        return html, page.status

    def _plain(self, message: str) -> str:
        return visible(self._app.mask(message))

    async def _waiting_ids(self) -> tuple[object, ...]:
        """Return the id of each request that waits, with how its cluster stands if it has one."""
        return tuple(
            (item.request.id, item.cluster) for item in await self._app.web.inbox.waiting()
        )

    async def _device_ids(self) -> tuple[str, ...]:
        return tuple(key.id for key in self._app.web.access.current())

    async def _asset(self, request: Request) -> Response:
        kind, media_type = _ASSETS[request.scope["path"]]
        return Response(self._renderer.assets[kind], media_type=media_type)

    async def _set_language(self, request: Request) -> Response:
        language = Language.ZH if request.query_params.get("to") == "zh" else Language.EN
        response = RedirectResponse(safe_redirect_path(request.query_params.get("next", "")), 303)
        response.set_cookie(LANGUAGE_COOKIE, language, max_age=400 * 24 * 3600, httponly=True)
        return response

    async def _nothing_here(self, request: Request, error: Exception) -> Response:
        async def missing(context: PageContext) -> WebPage:
            raise NotFound(context.translator("web.no_page"))

        return await self._respond(missing, request)

    async def _log_failure(self, request: Request, error: Exception) -> Response:
        """Log what failed outside any handler, as in the middle of a stream."""
        self._app.log(error)
        return Response(status_code=500)


async def _form_of(request: Request) -> ImmutableMultiDict[str, str]:
    try:
        async with request.form(max_files=0, max_part_size=BODY_LIMIT) as form:
            return ImmutableMultiDict([(name, str(value)) for name, value in form.multi_items()])
    except (HTTPException, ClientDisconnect) as error:
        raise BadInput(f"The form could not be read ({error}). Send it again.") from error
