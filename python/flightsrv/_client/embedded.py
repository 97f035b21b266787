"""Starts the server of a cache, which all of a user's processes on this host share.

Each process holds a shared lock on a file, and the server exits once it can have that lock to
itself. The kernel drops the locks of a process however it dies.
"""

import fcntl
import hashlib
import os
import re
import socket
import stat
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import quote

from .. import _binary
from .._errors import Error, UnavailableError

_MAX_SOCKET_PATH = 103  # macOS's limit; Linux allows four more
_OUTAGE = re.compile("the store fails|credential service fails")  # a server that does not start has only its log

_BUCKET_SETTINGS = [
    *("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_PROFILE", "AWS_ACCESS_KEY_ID"),
    *("STORAGE_EMULATOR_HOST", "GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_CLOUD_QUOTA_PROJECT"),
    *("AZURE_STORAGE_CONNECTION_STRING", "AZURE_STORAGE_ACCOUNT", "AZURE_STORAGE_ACCOUNT_NAME", "AZURE_CLIENT_ID"),
    *("AZURE_STORAGE_KEY", "AZURE_STORAGE_ACCOUNT_KEY", "AZURE_STORAGE_SAS_TOKEN", "AZURE_CLIENT_SECRET"),
    *("AZURE_STORAGE_SERVICE_ENDPOINT", "FLIGHTSRV_DISK"),
]
_FILE_SETTINGS = [
    *("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CA_BUNDLE"),
    *("GOOGLE_APPLICATION_CREDENTIALS", "AZURE_CLIENT_CERTIFICATE_PATH", "AZURE_FEDERATED_TOKEN_FILE", "SSL_CERT_FILE"),
]

_locks: dict[Path, int] = {}


def ensure(cache: str, variables: dict[str, str], *, may_wait: bool = False) -> str:
    """Returns the URI of the cache's server, which it starts if none is running.

    With `may_wait`, the cache has been read before, so a store that fails is an outage and no wrong setting.
    """
    stem = _path_stem(cache, variables)
    address, users = stem.with_suffix(".sock"), stem.with_suffix(".lock")
    if len(bytes(address)) > _MAX_SOCKET_PATH or set("%?#") & set(str(address)):  # gRPC reads it as a URI
        raise Error(f"{address} cannot be a socket; set FLIGHTSRV_RUNTIME_DIR to a short path with no %, ? or #")
    _lock_as_user(users)
    if not _is_listening(address):
        try:
            _start(cache, variables, address, users, stem.with_suffix(".log"))
        except Error as error:
            if not (may_wait and _OUTAGE.search(str(error))):
                raise
            outage = UnavailableError(*error.args)
            outage.reason = "store_outage"
            raise outage from None
    return f"grpc+unix://{quote(str(address))}"


def _path_stem(cache: str, variables: dict[str, str]) -> Path:
    # Each version has its own server, because an older server does not know a newer client's requests.
    identity = [_binary.__version__, cache]
    if "://" in cache:  # a bucket's name means something else at another endpoint, or to other credentials
        identity += [*variables.values(), *(os.environ.get(name, "") for name in _BUCKET_SETTINGS)]
    return _private_folder() / hashlib.sha256(os.fsencode(" ".join(identity))).hexdigest()[:20]


def _private_folder() -> Path:
    # Not TMPDIR, which schedulers set for each job.
    shared = "/tmp" if os.access("/tmp", os.W_OK) else tempfile.gettempdir()
    folder = Path(os.environ.get("FLIGHTSRV_RUNTIME_DIR") or shared, f"flightsrv-{os.geteuid()}").absolute()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o077:
        raise Error(f"{folder} is not a folder that only you can enter; remove it, or set FLIGHTSRV_RUNTIME_DIR")
    return folder


def _lock_as_user(users: Path) -> None:
    """Takes the shared lock, which waits while a server exits. It locks again if a cleaner of /tmp deleted the file."""
    held = _locks.get(users)
    if held is None or os.fstat(held).st_nlink == 0:
        lock = os.open(users, os.O_RDONLY | os.O_CREAT, 0o600)
        fcntl.flock(lock, fcntl.LOCK_SH)
        _locks[users] = lock


def _is_listening(address: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        try:
            probe.connect(bytes(address))
        except (FileNotFoundError, ConnectionRefusedError):
            return False
        except BlockingIOError:  # its backlog is full
            pass
        return True


def _absolute_paths() -> dict[str, str]:
    """Returns the variables that name the clouds' files. The server does not run in this process's folder."""
    return {name: os.path.abspath(path) for name in _FILE_SETTINGS if (path := os.environ.get(name))}


def _start(cache: str, variables: dict[str, str], address: Path, users: Path, log: Path) -> None:
    serve = [_binary.find(), "serve", f"--cache={cache}", f"--listen=unix:{address}", f"--while-locked={users}"]
    # Only its own user can call it, so it needs no limits.
    serve += ["--max-request=1GiB", "--max-streams=65536", "--max-uploads=65536", "--max-upload-size=64PiB"]
    with log.open("ab") as start_lock:
        fcntl.flock(start_lock, fcntl.LOCK_EX)  # one starter at a time
        try:
            if _is_listening(address):
                return
            start_lock.truncate(0)
            # A shell starts the server, so that it is not our child. In a new session, it does not get our Ctrl-C.
            with subprocess.Popen(
                ["/bin/sh", "-c", '"$@" 2>>"$0" &', log, *serve],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env={"FLIGHTSRV_LOG_LEVEL": "warn", **_binary.environment(), **_absolute_paths(), **variables},
                start_new_session=True,
            ) as shell:
                assert shell.stdout is not None
                if not shell.stdout.readline().startswith(b"listening on "):
                    raise Error(f"the embedded server did not start: {log.read_text(errors='replace').strip()}")
            address.chmod(0o600)
        finally:
            fcntl.flock(start_lock, fcntl.LOCK_UN)  # closing would not unlock it if another thread has forked
