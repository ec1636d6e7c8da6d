"""Builds the extension. Everything else is in pyproject.toml."""

import os
import sys
import sysconfig
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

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
        super().build_extensions()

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


if sys.platform != "linux" or sys.implementation.name != "cpython":
    sys.exit(
        "aioev is tested with CPython on Linux only, and does not build for "
        f"{sys.implementation.name} on {sys.platform}. To depend on it only where it runs, write: "
        "aioev; sys_platform == 'linux' and implementation_name == 'cpython'"
    )
if sysconfig.get_config_var("Py_GIL_DISABLED") and sys.version_info < (3, 14):
    sys.exit("aioev needs Python 3.14 or later for a free-threaded build.")

setup(
    cmdclass={"build_ext": BuildExtension},
    ext_modules=[
        Extension(
            "aioev._core",
            sources=sorted(map(str, Path("src").rglob("*.c"))),
            depends=sorted(map(str, Path("src").rglob("*.h"))),
            include_dirs=["src"],
            libraries=["ev"],
            extra_compile_args=[
                "-std=gnu11",
                "-O3",
                "-fno-plt",
                "-fvisibility=hidden",
                "-fno-strict-aliasing",
            ],
        )
    ],
)
