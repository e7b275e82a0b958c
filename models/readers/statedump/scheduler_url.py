"""Fetching a state dump from a running scheduler. Nothing but GET is ever sent."""

import os
import re
import ssl
import time
from collections.abc import Iterator
from contextlib import closing
from http import HTTPStatus

import httpx

from preemption_planner.models.errors import InputError, ServerError, quoted
from preemption_planner.models.readers.retrying import waited_as_asked
from preemption_planner.models.readers.text.documents import Location, gathered, text_of

TOKEN_VARIABLE = "YUNIKORN_TOKEN"
# The second is where releases before 1.7 serve it.
DUMP_PATHS = ("/debug/fullstatedump", "/ws/v1/fullstatedump")
# A large scheduler is silent for a long while as it assembles the dump.
TIMEOUT = httpx.Timeout(120, connect=10)
LONGEST_DOWNLOAD = 1800


def shown(url: str) -> str:
    """The address without the parts that can hold a secret."""
    return re.split(r"[?#]", re.sub(r"(?<=://).*@", "", url))[0]


def without_token(message: str) -> str:
    """A server may repeat the request's headers in its reply."""
    token = _token()
    # By its start, since a message may have shortened it.
    return re.sub(re.escape(token[:8]) + r"[^\s']*", "***", message) if token else message


def _token() -> str:
    return os.environ.get(TOKEN_VARIABLE, "").strip().removeprefix("Bearer ")


def fetch(url: str, ca_file: Location | None) -> str:
    """The text of the reply. A URL that names a dump or a file is taken as it is."""
    try:
        addresses = _addresses(httpx.URL(url))
    except (httpx.InvalidURL, ValueError):
        raise InputError(f"{quoted(shown(url))} is not a URL such as http://localhost:9080") from None
    token = _token()
    if not re.fullmatch(r"[!-~]*", token):
        raise InputError(f"{TOKEN_VARIABLE} has a space or a character that an HTTP header cannot carry")
    headers = {"Accept": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})
    try:
        with httpx.Client(
            headers=headers, timeout=TIMEOUT, verify=_trust(ca_file), follow_redirects=True
        ) as client:
            for address in addresses:
                with closing(_reply(client, address)) as reply:
                    if reply.status_code != HTTPStatus.NOT_FOUND:
                        return _text(reply, shown(str(address)))
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        raise ServerError(without_token(f"{shown(url)}: {_cause(error)}")) from None
    paths = " or ".join(address.path for address in addresses)
    raise ServerError(
        f"{shown(url)}: has nothing at {paths} (404); forward the scheduler's own port, 9080, since the "
        "web UI and the Helm chart's Ingress do not serve dumps"
    )


def _reply(client: httpx.Client, address: httpx.URL, retries: int = 0) -> httpx.Response:
    reply = client.send(client.build_request("GET", address), stream=True)
    if not waited_as_asked(reply.status_code, reply.headers.get("Retry-After"), retries):
        return reply
    reply.close()
    return _reply(client, address, retries + 1)


def _addresses(url: httpx.URL) -> list[httpx.URL]:
    if not url.host or not 0 <= (url.port or 0) < 2**16:
        raise ValueError
    path = url.path.rstrip("/")
    if path.endswith(("fullstatedump", ".json", ".yaml", ".yml", ".gz")):
        return [url]
    return [url.copy_with(path=path.removesuffix("/ws/v1") + ending) for ending in DUMP_PATHS]


def _trust(ca_file: Location | None) -> ssl.SSLContext | bool:
    try:
        return True if ca_file is None else ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise InputError(f"cannot read certificates from {ca_file}: {error.strerror or error}") from None


def _text(reply: httpx.Response, source: str) -> str:
    status = f"{reply.status_code} {httpx.codes.get_reason_phrase(reply.status_code)}".strip()
    if reply.status_code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        advice = (
            f"the token in {TOKEN_VARIABLE} was refused"
            if _token()
            else f"put a bearer token in {TOKEN_VARIABLE}"
        )
        raise ServerError(f"{source}: answered {status}; {advice}")
    if not reply.is_success:
        raise ServerError(f"{source}: answered {status} instead of a state dump")
    try:
        return text_of(gathered(_chunks(reply), source), source)
    except InputError as error:
        raise ServerError(str(error)) from None


def _chunks(reply: httpx.Response) -> Iterator[bytes]:
    deadline = time.monotonic() + LONGEST_DOWNLOAD
    for chunk in reply.iter_bytes():
        if time.monotonic() > deadline:
            raise httpx.ReadTimeout("the download takes too long")
        yield chunk


def _cause(error: Exception) -> str:
    if isinstance(error, httpx.TimeoutException):
        return "timed out"
    if isinstance(error, httpx.ConnectError):
        advice = (
            "; name its certificate authority with --ca-file" if "CERTIFICATE_VERIFY" in str(error) else ""
        )
        return f"cannot connect: {error}{advice}"
    if isinstance(error, httpx.ReadError | httpx.RemoteProtocolError):
        return f"the reply was cut off or is not HTTP: {str(error)[:200]}"
    return f"cannot be read: {str(error)[:200]}"
