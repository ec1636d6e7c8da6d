"""Each way of installing that docs/install.md gives."""

import json
import re
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

import aioev

pytestmark = [pytest.mark.packaging, pytest.mark.time_limit(600)]

TESTS = Path(__file__).parents[1]
APP = TESTS / "packaging/app.py"

SERVE_ONE_REQUEST = """
import socket, subprocess, sys, urllib.request

listener = socket.create_server(("127.0.0.1", 0))
url = "http://{}:{}/hello?name=wheel".format(*listener.getsockname())
options = ["--loop", "aioev:new_event_loop", "--fd", str(listener.fileno()), "--lifespan", "off"]
command = ["uvicorn", "asgi_app:app", *options]
with subprocess.Popen(command, pass_fds=[listener.fileno()]) as server:
    listener.close()
    try:
        print(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url).read())
    finally:
        server.terminate()
"""


def assert_is_whole(output):
    """No warning came before the report, and accelerate() replaced all that it does here."""
    assert output.startswith("{"), output
    assert json.loads(output) == {"native": True, "accelerated": aioev.accelerate()}
    assert "asyncio.sleep" in output


def without_libev(*command):
    """The command, in a mount namespace where the system's libev is an empty file."""
    mapped = {line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
    [libev] = [path for path in mapped if Path(path).name.startswith("libev.so")]
    hide = 'mount --bind /dev/null "$0" && exec "$@"'
    return "unshare", "--mount", "--map-root-user", "sh", "-c", hide, libev, *command


def install_from_git_with_pip(environment, clone):
    environment.pip_install(f"git+{clone.as_uri()}")


def install_sdist_with_uv(environment, clone):
    build = "from setuptools import build_meta; build_meta.build_sdist('..')"
    environment.run(sys.executable, "-c", build, cwd=clone)
    environment.uv_install(*clone.parent.glob("aioev-*.tar.gz"))


@pytest.mark.parametrize("install", [install_from_git_with_pip, install_sdist_with_uv])
def test_installed_package_works_outside_the_checkout(install, clone, environment):
    install(environment, clone)
    shutil.rmtree(clone)
    assert_is_whole(environment.run("python", "-I", APP))
    assert "usage: aioev" in environment.run("aioev", "--help")
    assert {"py.typed", "_core.pyi"} <= {file.name for file in environment.packages.glob("aioev/*")}


def test_missing_libev_headers_give_one_clear_message(clone, environment, tmp_path):
    (headers := tmp_path / "include").mkdir()
    (headers / "ev.h").write_text("#include <a header that is not installed>\n")
    output = environment.pip_install(clone, status=1, CPATH=str(headers))
    assert output.count("apt-get install libev-dev") == 1
    assert "Traceback" not in output
    assert not re.search(r"src/\S+\.[ch]\b", output), "it went on to compile aioev"


def test_failed_build_on_linux_is_an_error(clone, environment):
    environment.uv_install(clone, status=1, CC="false", AIOEV_CFLAGS="")
    assert not (environment.packages / "aioev").exists()


def test_plain_wheel_names_the_package_that_it_needs(wheels, environment):
    environment.uv_install(wheels["plain"])
    assert_is_whole(environment.run("python", APP))
    assert "apt-get install libev4" in environment.run(*without_libev("python", APP), status=1)


def test_standalone_wheel_serves_where_there_is_no_libev(wheels, environment):
    environment.uv_install(wheels["standalone"], "uvicorn")
    environment.run(*without_libev("python", TESTS.parent / "scripts/check_wheel.py"))
    serve = without_libev("python", "-c", SERVE_ONE_REQUEST)
    assert "b'hello wheel'" in environment.run(*serve, cwd=TESTS / "apps", LOOP_PACKAGE="aioev")


def test_metadata_names_both_licences(wheels):
    folder = zipfile.Path(wheels["standalone"], f"aioev-{aioev.__version__}.dist-info/")
    assert "License-Expression: MIT AND BSD-2-Clause" in (folder / "METADATA").read_text()
    assert {file.name for file in (folder / "licenses").iterdir()} == {"LICENSE", "LICENSE.libev"}


def test_pyinstaller_needs_no_flag(wheels, environment):
    environment.uv_install(wheels["plain"], "pyinstaller")
    environment.run("pyinstaller", APP)
    shutil.rmtree(environment.packages)
    assert_is_whole(environment.run(*without_libev("dist/app/app")))


@pytest.mark.parametrize("optimisation", ["0", "2"])
def test_needs_no_sources_of_its_own_or_of_asyncio(optimisation, wheels, environment):
    environment.uv_install(wheels["standalone"])
    shutil.copytree(Path(sys.modules["asyncio"].__file__).parent, environment.packages / "asyncio")
    environment.run("python", "-m", "compileall", "-qb", "-o", optimisation, environment.packages)
    for source in list(environment.packages.rglob("*.py")):
        source.unlink()
    settings = {"PYTHONPATH": str(environment.packages), "PYTHONOPTIMIZE": optimisation}
    assert_is_whole(environment.run("python", APP, **settings))


def test_python_that_the_extension_rejects_gets_stock_asyncio(wheels, environment):
    environment.uv_install(wheels["plain"])
    source = (
        "import asyncio, runpy, sys; del asyncio.transports._FlowControlMixin;"
        "runpy.run_path(sys.argv[1])"
    )
    output = environment.run("python", "-W", "always", "-c", source, APP)
    assert output.count("aioev is using stock asyncio") == 1 and '"native": false' in output
