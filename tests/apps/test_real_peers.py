"""openssl s_client and curl against a server on the loop under test."""

import asyncio
from asyncio.subprocess import PIPE

import pytest
from support.protocols import assert_same, noise

BODY = noise(2_000_000)


async def listen(handler, context):
    server = await asyncio.start_server(handler, "127.0.0.1", 0, ssl=context)
    return server.sockets[0].getsockname()[1]


async def s_client(port, tls, *options):
    return await asyncio.create_subprocess_exec(
        *("openssl", "s_client", "-connect", f"127.0.0.1:{port}", "-servername", "localhost"),
        *("-CAfile", tls.authority_file, "-verify_return_error", "-quiet", *options),
        stdin=PIPE,
        stdout=PIPE,
        stderr=PIPE,
    )


@pytest.mark.parametrize(("option", "version"), [("-tls1_2", b"TLSv1.2"), ("-tls1_3", b"TLSv1.3")])
async def test_s_client_gets_everything_and_a_clean_goodbye(tls, option, version):
    async def reply(reader, writer):
        session = writer.get_extra_info("ssl_object")
        agreed = f"{session.version()} {session.selected_alpn_protocol()} ".encode()
        writer.writelines([agreed, await reader.readline(), BODY])
        writer.close()

    context = tls.new_server()
    context.set_alpn_protocols(["greeting"])
    client = await s_client(await listen(reply, context), tls, option, "-alpn", "greeting")
    output, complaints = await client.communicate(b"hello\n")
    assert client.returncode == 0, complaints
    assert_same(output, version + b" greeting hello\n" + BODY)


@pytest.mark.parametrize(
    ("option", "command", "notice"),
    [("-tls1_2", b"R\n", b"RENEGOTIATING\n"), ("-tls1_3", b"K\n", b"KEYUPDATE\n")],
    ids=["renegotiation", "key update"],
)
async def test_s_client_changes_keys_in_mid_stream(tls, option, command, notice):
    async def shout(reader, writer):
        async for line in reader:
            writer.write(line.upper())
        writer.close()

    context = tls.new_server()
    context.options |= 0x100  # SSL_OP_ALLOW_CLIENT_RENEGOTIATION, which ssl has no name for
    client = await s_client(await listen(shout, context), tls, option, "-no_ign_eof")
    client.stdin.write(b"before\n")
    assert await client.stdout.readline() == b"BEFORE\n"
    client.stdin.write(command)
    await client.stderr.readuntil(notice)
    client.stdin.write(b"after\n")
    assert await client.stdout.readline() == b"AFTER\n"
    await client.communicate(b"Q\n")


@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_curl_uploads_and_downloads_on_one_connection(tls, scheme, tmp_path):
    connections = []

    async def mirror(reader, writer):
        connections.append(writer)
        for _ in range(2):
            await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(len(BODY))
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % len(body))
            writer.write(body[::-1])
            await writer.drain()
        writer.close()

    (upload := tmp_path / "upload").write_bytes(BODY)
    port = await listen(mirror, tls.server if scheme == "https" else None)
    url = f"{scheme}://127.0.0.1:{port}"
    curl = await asyncio.create_subprocess_exec(
        *("curl", "--disable", "--silent", "--show-error", "--fail", "--noproxy", "*"),
        *("--cacert", tls.authority_file, "--header", "Expect:", "--data-binary", f"@{upload}"),
        *(url, url),
        stdout=PIPE,
    )
    output, _ = await curl.communicate()
    assert curl.returncode == 0
    assert_same(output, BODY[::-1] * 2)
    assert len(connections) == 1
