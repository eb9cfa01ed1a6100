"""A real Secret Service keyring, as a pytest fixture."""

import shutil
import subprocess
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from support.servers import program, started, wait_until


class SecretService:
    """GNOME Keyring on a session bus of its own. `environment` leads a process to it."""

    def __enter__(self):
        bus, daemon = program("dbus-daemon", "dbus"), program("gnome-keyring-daemon", "gnome-keyring")
        self.folder = Path(tempfile.mkdtemp(prefix="deltadesk-keyring-"))
        self._processes = []
        address = f"unix:path={self.folder}/bus"
        self.environment = {
            "DBUS_SESSION_BUS_ADDRESS": address,
            "PYTHON_KEYRING_BACKEND": "keyring.backends.SecretService.Keyring",
        }
        # Without service folders the bus starts nothing by itself, such as a prompt for the password.
        (self.folder / "bus.conf").write_text(
            f"<busconfig><type>session</type><listen>{address}</listen><policy context='default'>"
            "<allow send_destination='*'/><allow receive_sender='*'/><allow own='*'/></policy></busconfig>"
        )
        try:
            self._spawn(bus, "--nofork", f"--config-file={self.folder}/bus.conf")
            wait_until((self.folder / "bus").exists, "the session bus")
            self._spawn(daemon, "--foreground", "--unlock", "--components=secrets", given=b"keyring password")
            wait_until(self._is_ready, "the keyring")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error):
        for process in reversed(self._processes):
            process.terminate()
            process.wait(30)
        shutil.rmtree(self.folder, ignore_errors=True)

    def lock(self):
        with self._collection() as collection:
            collection.lock()

    def labels(self):
        with self._collection() as collection:
            return sorted(item.get_label() for item in collection.get_all_items())

    @contextmanager
    def _collection(self):
        import secretstorage
        from jeepney.io.blocking import open_dbus_connection

        with closing(open_dbus_connection(self.environment["DBUS_SESSION_BUS_ADDRESS"])) as connection:
            yield secretstorage.Collection(connection)

    def _is_ready(self):
        from secretstorage.exceptions import SecretStorageException

        try:
            with self._collection() as collection:
                return not collection.is_locked()
        except (SecretStorageException, OSError):
            return False

    def _spawn(self, *command, given=b""):
        environment = {**self.environment, "HOME": str(self.folder), "XDG_RUNTIME_DIR": str(self.folder)}
        quiet = subprocess.DEVNULL
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, env=environment)
        self._processes.append(process)
        with process.stdin:
            process.stdin.write(given)


@pytest.fixture
def secret_service(monkeypatch):
    """An empty, unlocked keyring, which this process and its children use."""
    import keyring.core

    with started(SecretService()) as service:
        for name, value in service.environment.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(keyring.core, "_keyring_backend", None)
        yield service
