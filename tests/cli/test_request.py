"""The request that `compare --url` sends."""

import pytest

from aioev.cli.arguments import parse
from aioev.cli.compare.request import Request
from aioev.cli.errors import UsageError


def sent(*words, url="http://localhost:81"):
    options, _ = parse(["compare", "--url", url, *map(str, words), "app.py"])
    return bytes(Request.from_options(options))


def test_a_url_as_people_type_it():
    assert sent(url="http://me@[::1]:81/a b/é%41?q=1&r=[2]#top") == (
        b"GET /a%20b/%C3%A9%41?q=1&r=[2] HTTP/1.1\r\nHost: [::1]:81\r\n\r\n"
    )


def test_a_body_makes_it_a_post_of_json():
    assert sent("--body", "@é") == (
        b"POST / HTTP/1.1\r\nHost: localhost:81\r\nContent-Type: application/json\r\n"
        b"Content-Length: 3\r\n\r\n@\xc3\xa9"
    )


@pytest.mark.parametrize("body", ["", "-c", "--", "--runs", "=x", "\udcff"])
def test_a_body_is_never_an_option(body):
    assert sent("--body", body).endswith(b"\r\n\r\n" + body.encode(errors="surrogateescape"))


def test_headers_replace_the_usual_ones_and_may_repeat():
    assert sent("--header", "host:shop", "--header", "A: 1", "--header", "A: 2\r") == (
        b"GET / HTTP/1.1\r\nhost: shop\r\nA: 1\r\nA: 2\r\n\r\n"
    )


@pytest.mark.parametrize(
    ("content_type", "saved", "body"),
    [
        ("application/json", b'\xef\xbb\xbf{"a": "\xc3\xa9"}', b'{"a": "\xc3\xa9"}'),
        ("application/x-www-form-urlencoded", b"\xef\xbb\xbfa=1\r\n", b"a=1"),
        ("text/plain", b"one\r\ntwo\n", b"one\r\ntwo\n"),
        ("text/plain; charset=latin-1", b"\xe9", b"\xe9"),
        ("application/octet-stream", b"\xef\xbb\xbf\0\xff\r\n", b"\xef\xbb\xbf\0\xff\r\n"),
    ],
)
def test_a_body_file_as_editors_save_it(tmp_path, content_type, saved, body):
    (tmp_path / "body").write_bytes(saved)
    message = sent("--header", f"Content-Type: {content_type}", "--body-file", tmp_path / "body")
    assert message.endswith(b"\r\n\r\n" + body) and b"Length: %d\r" % len(body) in message


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_a_body_file_in_another_encoding(tmp_path, encoding):
    (tmp_path / "body").write_text('"é"' if encoding == "cp1252" else '"e"', encoding)
    with pytest.raises(UsageError, match="is not UTF-8"):
        sent("--body-file", tmp_path / "body")
