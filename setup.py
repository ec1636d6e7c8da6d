"""Builds the extension, where it runs. Everything else is in pyproject.toml."""

import os
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from setuptools import Distribution, Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

NEWEST_PYTHON = (3, 15)
OLDEST_FREE_THREADED_PYTHON = (3, 14)

MISSING_LIBEV = """\
aioev needs the headers of libev, and the compiler cannot find ev.h. Install them and try again:
  Debian, Ubuntu:   apt-get install libev-dev
  Fedora, RHEL:     dnf install libev-devel
  Alpine:           apk add libev-dev
  Arch, conda:      the package libev"""


class BuildExtension(build_ext):
    def build_extensions(self) -> None:
        self.require_libev()
        # Inlining across files makes task work about 7% faster.
        if "-fno-lto" not in os.getenv("CFLAGS", "") and self.builds("int works;", "-flto=auto"):
            for extension in self.extensions:
                extension.extra_compile_args.append("-flto=auto")
                extension.extra_link_args.append("-flto=auto")
        self.compile_on_every_core()
        super().build_extensions()

    def compile_on_every_core(self) -> None:
        """setuptools' own --parallel gives each extension one core, and we have one extension."""
        compile_in_turn = self.compiler.compile

        def compile_at_once(sources, **options):
            with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
                return list(pool.map(lambda file: compile_in_turn([file], **options)[0], sources))

        self.compiler.compile = compile_at_once

    def require_libev(self) -> None:
        # A compiler that does not work at all is left to fail with its own message.
        if not self.builds("#include <ev.h>") and self.builds("int works;"):
            sys.exit(MISSING_LIBEV)

    def builds(self, source: str, *flags: str) -> bool:
        probe = Path(self.build_temp, "probe.c")
        probe.parent.mkdir(parents=True, exist_ok=True)
        probe.write_text(source + "\n")
        try:
            objects = self.compiler.compile([str(probe)], self.build_temp, extra_postargs=[*flags])
            library = str(probe.with_suffix(".so"))
            self.compiler.link_shared_object(objects, library, extra_postargs=[*flags])
        except (CompileError, LinkError):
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
        extra_compile_args=[
            "-std=gnu11",
            "-fno-plt",
            "-fvisibility=hidden",
            "-fno-strict-aliasing",
            # The checks' builds choose their own optimisation, and keep the assertions.
            *os.getenv("AIOEV_CFLAGS", "-O3 -DNDEBUG").split(),
        ],
    )
    setup(cmdclass={"build_ext": BuildExtension}, ext_modules=[core])
else:
    # In a folder of its own, so that an extension built here earlier is not packed.
    setup(distclass=ForThisPythonOnly, options={"build": {"build_base": "build/no-extension"}})
