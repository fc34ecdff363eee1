"""Debian's packages and programs. This needs only the standard library, so it can run before pip has."""

import os
import subprocess
from collections.abc import Iterable
from pathlib import Path

SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"


class SandboxError(Exception):
    """Something that the user can put right."""


def run(*command: str | Path, cwd: Path | None = None, stdin: str = "", **environment: str) -> str:
    environment = os.environ | {"PATH": SYSTEM_PATH, "LC_ALL": "C"} | environment
    done = subprocess.run(command, cwd=cwd, input=stdin, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise SandboxError(f"{command[0]} failed:\n{done.stderr.strip()[-2000:]}")
    return done.stdout


def missing(packages: Iterable[str]) -> list[str]:
    if not Path("/usr/bin/dpkg-query").exists():
        raise SandboxError("The guests are built from Debian's packages, so this needs a Debian machine.")
    installed = run("dpkg-query", "--show", "--showformat=${Package} ${db:Status-Status}\n").splitlines()
    return [name for name in packages if f"{name} installed" not in installed]


def require(packages: Iterable[str]) -> None:
    if names := " ".join(missing(packages)):
        raise SandboxError(f"Some Debian packages are missing. As root:\n  apt install --no-install-recommends {names}")


def unpack(packages: list[str], folder: Path) -> None:
    """With the libraries that they need and this machine lacks. Nothing is installed."""
    folder.mkdir(exist_ok=True)
    plan = run("apt-get", "install", "--simulate", "--no-install-recommends", *packages).splitlines()
    libraries = [line.split()[1] for line in plan if line.startswith("Inst lib")]
    run("apt-get", "download", *packages, *libraries, cwd=folder)
    for package in list(folder.glob("*.deb")):
        run("dpkg-deb", "--extract", package, folder)
