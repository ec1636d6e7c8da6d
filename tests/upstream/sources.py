"""Install the projects, and download the sources that hold their tests, into build/compat."""

import functools
import platform
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from comparison import BUILD

REQUIREMENTS = Path(__file__).with_name("requirements.txt")
DEBIAN_SOURCES = (
    "deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]"
    " http://deb.debian.org/debian trixie main\n"
)


def pinned_version(project):
    return re.search(rf"^{project}(\[.*\])?==(.+)$", REQUIREMENTS.read_text(), re.MULTILINE)[2]


@functools.cache
def prepared_python():
    venv = BUILD / f"venv-{platform.python_version()}"
    python = venv / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    subprocess.run([python, "-m", "pip", "install", "-q", "-r", REQUIREMENTS], check=True)
    return python


def download_sdist(project, version, folder):
    download = ["download", "-q", "--no-deps", f"--no-binary={project}", f"{project}=={version}"]
    subprocess.run([prepared_python(), "-m", "pip", *download], cwd=folder, check=True)


def download_from_debian(project, version, folder):
    """Uses package lists of its own, so it needs no root and leaves the system's alone."""
    (folder / "lists" / "partial").mkdir(parents=True)
    (folder / "sources.list").write_text(DEBIAN_SOURCES)
    settings = {
        "Dir::Etc::SourceList": folder / "sources.list",
        "Dir::Etc::SourceParts": "-",
        "Dir::State::Lists": folder / "lists",
        "Dir::Cache": folder,
    }
    apt = ["apt-get", "-qq", *(f"--option={name}={value}" for name, value in settings.items())]
    subprocess.run([*apt, "update"], check=True)
    source = ["source", "--tar-only", f"python-{project}={version}-1"]
    subprocess.run([*apt, *source], cwd=folder, check=True)


def unpacked(project, download):
    version = pinned_version(project)
    target = BUILD / f"{project}-{version}"
    if not target.exists():
        BUILD.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=BUILD) as temporary:
            folder = Path(temporary)
            download(project, version, folder)
            (archive,) = folder.glob("*.tar.gz")
            tree = folder / "tree"
            tree.mkdir()
            subprocess.run(["tar", "xf", archive, "--strip-components=1", "-C", tree], check=True)
            if project == "aiohttp":
                # Otherwise it would hide the installed package, which has the C parser built.
                (tree / "aiohttp").rename(folder / "unused")
            tree.rename(target)
    return target
