"""What every request must pass, and what every response carries."""

from __future__ import annotations

import secrets
from urllib.parse import quote

from starlette.datastructures import MutableHeaders
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MOST_UPLOAD_BYTES = 500 * 10**6
# Any other body is held in memory.
MOST_BODY_BYTES = 20 * 10**6
_HEADERS = {
    # Style attributes are allowed for drawings. No style can load anything from elsewhere.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data: blob:; connect-src 'self'; frame-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Guards:
    """Admit only the browser that was given this launch's token, on a page of the workbench's own."""

    def __init__(self, app: ASGIApp, *, token: str, port: int, most_upload_bytes: int) -> None:
        self._app, self._token, self._most_upload_bytes = app, token, most_upload_bytes
        self._hosts = {f"{name}:{port}".removesuffix(":80") for name in ("127.0.0.1", "localhost")}
        # Browsers share cookies between ports.
        self._cookie = f"propagule-{port}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        request = HTTPConnection(scope)
        answer = self._intercept(request) or self._app
        most = self._most_upload_bytes if scope["path"].startswith("/api/uploads/") else MOST_BODY_BYTES
        return await RequestBodyLimitMiddleware(answer, most)(scope, receive, send_with_headers)

    def _intercept(self, request: HTTPConnection) -> Response | None:
        host, origin = request.headers.get("host"), request.headers.get("origin")
        if host not in self._hosts:
            return PlainTextResponse("The workbench answers only at the address that it printed.", 403)
        reads = request.scope.get("method") in ("GET", "HEAD")
        if origin != f"http://{host}" and not (reads and origin is None):
            return PlainTextResponse("The workbench takes requests only from its own pages.", 403)
        if reads and self._is_token(request.query_params.get("token")):
            # Move the token out of the address bar, where it would be copied along with any link.
            query = request.url.remove_query_params("token").query
            response = RedirectResponse(f"http://{host}{quote(request.scope['path'])}{query and '?' + query}", 303)
            response.set_cookie(self._cookie, self._token, httponly=True, samesite="lax")
            return response
        if not self._is_token(request.cookies.get(self._cookie)):
            advice = "Open the workbench by the full address that `propagule serve` printed. It is new at each start."
            return PlainTextResponse(advice, 403)
        return None

    def _is_token(self, given: str | None) -> bool:
        return secrets.compare_digest((given or "").encode(), self._token.encode())
