"""Builds the extension, where it runs. Everything else is in pyproject.toml."""

import os
import shlex
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from setuptools import Distribution, Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

NEWEST_PYTHON = (3, 15)
OLDEST_FREE_THREADED_PYTHON = (3, 14)
COMMON_FLAGS = ["-std=gnu11", "-fno-plt", "-fvisibility=hidden", "-fno-strict-aliasing"]
RELEASE_FLAGS = ["-O3", "-DNDEBUG"]

MISSING_LIBEV = """\
aioev needs the headers of libev, and the compiler cannot find ev.h. Install them and try again:
  Debian, Ubuntu:   apt-get install libev-dev
  Fedora, RHEL:     dnf install libev-devel
  Alpine:           apk add libev-dev
  Arch, conda:      the package libev"""


class BuildExtension(build_ext):
    def build_extensions(self) -> None:
        self.require_libev()
        self.compile_on_several_cores()
        # The checks choose their own flags, and keep the assertions.
        if chosen := os.getenv("AIOEV_CFLAGS"):
            self.build_with("-UNDEBUG", *shlex.split(chosen))
            return
        try:
            # Inlining across files makes task work about 7% faster.
            self.build_with(*RELEASE_FLAGS, "-flto=auto")
        except (CompileError, LinkError):
            self.warn("trying again without link-time optimisation, which some toolchains lack")
            self.build_with(*RELEASE_FLAGS)

    def build_with(self, *flags: str) -> None:
        [core] = self.extensions
        core.extra_compile_args = core.extra_link_args = [*COMMON_FLAGS, *flags]
        # setuptools would keep an extension that was built with other flags.
        self.force = True
        super().build_extensions()

    def compile_on_several_cores(self) -> None:
        """setuptools' own --parallel gives each extension one core, and we have one extension."""
        compile_in_turn = self.compiler.compile

        def compile_at_once(sources, **options):
            with ThreadPoolExecutor(min(8, len(os.sched_getaffinity(0)))) as pool:
                return list(pool.map(lambda file: compile_in_turn([file], **options)[0], sources))

        self.compiler.compile = compile_at_once

    def require_libev(self) -> None:
        # A compiler that does not work at all is left to fail with its own message.
        if not self.compiles("#include <ev.h>") and self.compiles("int works;"):
            sys.exit(MISSING_LIBEV)

    def compiles(self, source: str) -> bool:
        probe = Path(self.build_temp, "probe.c")
        probe.parent.mkdir(parents=True, exist_ok=True)
        probe.write_text(source + "\n")
        try:
            self.compiler.compile([str(probe)], self.build_temp)
        except CompileError:
            return False
        return True


class ForThisPythonOnly(Distribution):
    """Tags a wheel that has no extension, or a cache could serve it to a Python that has one."""

    def has_ext_modules(self) -> bool:
        return True


def wants_extension() -> bool:
    version = sys.version_info[:2]
    is_free_threaded = sysconfig.get_config_var("Py_GIL_DISABLED")
    return (
        os.getenv("AIOEV_NO_EXTENSION", "") in ("", "0")
        and (sys.platform, sys.implementation.name) == ("linux", "cpython")
        and version <= NEWEST_PYTHON
        and (version >= OLDEST_FREE_THREADED_PYTHON or not is_free_threaded)
    )


if wants_extension():
    core = Extension(
        "aioev._core",
        sources=sorted(map(str, Path("src").rglob("*.c"))),
        depends=sorted(map(str, Path("src").rglob("*.h"))),
        include_dirs=["src"],
        libraries=["ev"],
    )
    setup(cmdclass={"build_ext": BuildExtension}, ext_modules=[core])
else:
    # In a folder of its own, so that an extension built here earlier is not packed.
    setup(distclass=ForThisPythonOnly, options={"build": {"build_base": "build/no-extension"}})
