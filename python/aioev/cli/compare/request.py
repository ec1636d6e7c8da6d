"""The HTTP request that `--url` sends."""

import os
import re
from argparse import Namespace
from collections.abc import Sequence
from contextlib import suppress
from email.message import Message
from pathlib import Path
from string import punctuation
from typing import Self
from urllib.parse import quote, urlsplit

from ..errors import UsageError
from ..text import count

HEADER = re.compile(r"([\w!#$%&'*+.^`|~-]+):[ \t]*([^\0\r\n]*)", re.ASCII)
DEFAULT_CONTENT_TYPE = "application/json"
FORM = "application/x-www-form-urlencoded"
LARGEST_BODY_MIB = 64


class Request:
    def __init__(
        self, url: str, method: str = "GET", headers: Sequence[str] = (), body: bytes | None = None
    ) -> None:
        try:
            parts = urlsplit(url)
            default_port = {"http": 80, "https": 443}[parts.scheme]
            self.port = default_port if parts.port is None else parts.port
            if not parts.hostname or not self.port:
                raise ValueError(url)
        except (KeyError, ValueError):
            raise UsageError(f"{url!r} is not a URL like http://127.0.0.1:8000/") from None
        self.url, self.method, self.body = url, method, body
        self.host = parts.hostname
        self.authority = parts.netloc.rpartition("@")[2]
        self.origin = f"{parts.scheme}://{self.authority}"
        target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        self.target = quote(os.fsencode(target), safe=punctuation)
        self.headers = [parse_header(header) for header in headers]

    @classmethod
    def from_options(cls, options: Namespace) -> Self:
        has_body = options.body is not None or options.body_file is not None
        method = options.method or ("POST" if has_body else "GET")
        request = cls(options.url, method, options.header or ())
        if options.body is not None:
            request.body = os.fsencode(options.body)
        elif options.body_file is not None:
            request.body = read_body(options.body_file, request.content_type)
        return request

    @property
    def content_type(self) -> str:
        given = (value for name, value in self.headers if name.lower() == "content-type")
        return next(given, DEFAULT_CONTENT_TYPE)

    def __str__(self) -> str:
        """Without the headers' values or the body, which often hold secrets."""
        details = [self.method] * (self.method != "GET")
        if self.headers:
            details.append(count(len(self.headers), "header"))
        if self.body is not None:
            details.append(f"a body of {count(len(self.body), 'byte')}")
        return f"{self.url} ({', '.join(details)})" if details else self.url

    def __bytes__(self) -> bytes:
        usual = {"Host": self.authority}
        if self.body is not None:
            usual["Content-Type"] = DEFAULT_CONTENT_TYPE
        if self.body is not None or self.method in ("POST", "PUT", "PATCH"):
            usual["Content-Length"] = str(len(self.body or b""))
        given = {name.lower() for name, _ in self.headers}
        headers = [each for each in usual.items() if each[0].lower() not in given] + self.headers
        lines = [f"{self.method} {self.target} HTTP/1.1", *map(": ".join, headers), "", ""]
        return os.fsencode("\r\n".join(lines)) + (self.body or b"")


def parse_header(text: str) -> tuple[str, str]:
    if not (header := HEADER.fullmatch(text.strip())):
        raise UsageError("--header must be one line such as 'Accept: text/html'")
    if header[1].lower() in ("content-length", "transfer-encoding"):
        raise UsageError(f"--header cannot set {header[1]}: it follows from the body")
    return header[1], header[2]


def read_body(path: Path, content_type: str) -> bytes:
    """The file's bytes, less what an editor adds to text and a server would take for data."""
    try:
        with path.open("rb") as file:
            body = file.read(LARGEST_BODY_MIB * 2**20 + 1)
    except OSError as error:
        raise UsageError(f"cannot read {str(path)!r}: {error.strerror}") from None
    if len(body) > LARGEST_BODY_MIB * 2**20:
        raise UsageError(f"{str(path)!r} is over the limit of {LARGEST_BODY_MIB} MiB for a body")
    described = Message()
    described["Content-Type"] = content_type
    kind = described.get_content_type()
    is_text = kind.startswith("text/") or kind.endswith("json") or kind == FORM
    if not is_text or described.get_content_charset("utf-8") not in ("utf-8", "utf8"):
        return body
    with suppress(UnicodeDecodeError):
        if "\0" not in (text := body.decode("utf-8-sig")):  # UTF-16 is full of them.
            return (text.rstrip("\r\n") if kind == FORM else text).encode()
    raise UsageError(
        f"{str(path)!r} is not UTF-8 text, but would be sent as {kind}: save it as UTF-8,"
        " or say what it is with --header 'Content-Type: ...'"
    )
