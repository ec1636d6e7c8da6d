"""Builds the extension. Everything else is in pyproject.toml."""

import sys
import sysconfig
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

MISSING_LIBEV = """\
aioev needs the headers of libev, and the compiler cannot find ev.h. Install them and try again:
  Debian, Ubuntu:   apt-get install libev-dev
  Fedora, RHEL:     dnf install libev-devel
  Alpine:           apk add libev-dev
  Arch, conda:      the package libev"""


class BuildExtension(build_ext):
    def build_extensions(self) -> None:
        self.require_libev()
        super().build_extensions()

    def require_libev(self) -> None:
        probe = Path(self.build_temp, "libev_probe.c")
        probe.parent.mkdir(parents=True, exist_ok=True)
        probe.write_text("int compiler_works;\n")
        # A missing compiler fails here, with its own message.
        self.compiler.compile([str(probe)], output_dir=self.build_temp)
        probe.write_text("#include <ev.h>\nstruct ev_io watcher;\n")
        try:
            self.compiler.compile([str(probe)], output_dir=self.build_temp)
        except CompileError:
            sys.exit(MISSING_LIBEV)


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
            extra_compile_args=["-std=gnu11", "-O2", "-fvisibility=hidden", "-fno-strict-aliasing"],
        )
    ],
)
