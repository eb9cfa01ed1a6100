"""Gets a fresh machine ready: the virtual environment, and the system libraries that Qt needs on Linux."""

import ctypes
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
SCRIPTS = "Scripts" if os.name == "nt" else "bin"

# Each library, with its package on Debian and Ubuntu.
QT_LIBRARIES = {
    "libEGL.so.1": "libegl1",
    "libGL.so.1": "libgl1",
    "libICE.so.6": "libice6",
    "libSM.so.6": "libsm6",
    "libX11-xcb.so.1": "libx11-xcb1",
    "libdbus-1.so.3": "libdbus-1-3",
    "libfontconfig.so.1": "libfontconfig1",
    "libglib-2.0.so.0": "libglib2.0-0",
    "libxcb-cursor.so.0": "libxcb-cursor0",
    "libxcb-icccm.so.4": "libxcb-icccm4",
    "libxcb-image.so.0": "libxcb-image0",
    "libxcb-keysyms.so.1": "libxcb-keysyms1",
    "libxcb-randr.so.0": "libxcb-randr0",
    "libxcb-render-util.so.0": "libxcb-render-util0",
    "libxcb-shape.so.0": "libxcb-shape0",
    "libxcb-sync.so.1": "libxcb-sync1",
    "libxcb-xfixes.so.0": "libxcb-xfixes0",
    "libxkbcommon-x11.so.0": "libxkbcommon-x11-0",
}


def recent_python():
    if sys.version_info[:2] >= (3, 11):  # noqa: UP036 (this script is what an older Python meets first)
        return sys.executable
    for minor in range(20, 10, -1):
        found = shutil.which(f"python3.{minor}")
        if found:
            return found
    sys.exit(f"DeltaDesk needs Python 3.11 or later, and this is {sys.version.split()[0]}.")


def make_environment(folder):
    if subprocess.call([recent_python(), "-m", "venv", "--clear", str(folder)]):
        sys.exit("No virtual environment could be made. On Debian and Ubuntu: sudo apt-get install python3-venv")


def program_in(folder, name):
    return str(folder / SCRIPTS / (f"{name}.exe" if os.name == "nt" else name))


def pip_install(folder, *arguments):
    pip = [program_in(folder, "python"), "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    if subprocess.call([*pip, *arguments], cwd=ROOT):
        sys.exit("The libraries could not be installed. Check the network, and run this again.")


def install(extra=""):
    """Install DeltaDesk in .venv, unless it is there already for this folder and this pyproject.toml."""
    wanted = os.fsencode(ROOT) + (ROOT / "pyproject.toml").read_bytes()
    stamp = VENV / f"installed-{extra or 'console'}"
    if stamp.exists() and stamp.read_bytes() == wanted:
        return
    print("Installing DeltaDesk's libraries in .venv. This takes a minute or two, once.", flush=True)
    if not any(earlier.read_bytes() == wanted for earlier in VENV.glob("installed-*")):
        make_environment(VENV)
    pip_install(VENV, "--editable", f".[{extra}]" if extra else ".")
    stamp.write_bytes(wanted)


def install_qt_libraries():
    missing = [library for library in QT_LIBRARIES if not _loads(library)] if sys.platform == "linux" else []
    if not missing:
        return
    command = ["apt-get", "install", "-y", "--no-install-recommends", *(QT_LIBRARIES[name] for name in missing)]
    as_root = [] if os.geteuid() == 0 else ["sudo", "-n"]
    if shutil.which("apt-get") and (not as_root or shutil.which("sudo")):
        print("Installing the system libraries that Qt needs.", flush=True)
        subprocess.call([*as_root, "apt-get", "update", "-qq"])
        if subprocess.call([*as_root, *command]) == 0:
            return
    if shutil.which("dnf"):
        command = ["dnf", "install", *(f"'{name}()(64bit)'" for name in missing)]
    sys.exit(f"Qt needs {', '.join(missing)}. Install them, and run this again:\n    sudo {' '.join(command)}")


def _loads(library):
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True
