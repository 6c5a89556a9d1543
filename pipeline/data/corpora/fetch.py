"""Get a public file from the mirror, the user's cache or the web. A cut-off or wrong file is never kept."""

import logging
import os
import time
from dataclasses import dataclass
from pathlib import Path

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import has_checksum, user_cache, value_digest
from mpsim.pipeline.core.progress import Bars

logger = logging.getLogger(__name__)

_PAUSES = (0, 1, 4)  # seconds before each round of attempts
_TIMEOUTS = (5, 30)  # seconds to connect, and to wait for more bytes


@dataclass(frozen=True)
class RemoteFile:
    """A file to download. `name` is its place in a mirror. `checksum` is `sha256:…` or `md5:…`."""

    name: str
    checksum: str | None
    urls: tuple[str, ...]

    @property
    def cached(self) -> Path:
        return user_cache() / "downloads" / value_digest(self.checksum or self.urls) / Path(self.name).name

    def matches(self, path: Path) -> bool:
        return path.is_file() and (self.checksum is None or has_checksum(path, self.checksum))


class Unavailable(UserError):
    """No source in reach has the file."""


def mirror() -> Path | None:
    setting = os.environ.get("MPSIM_MIRROR")
    if not setting:
        return None
    folder = Path(setting).expanduser()
    if not folder.is_dir():
        raise UserError(f"MPSIM_MIRROR is {setting}, which is not a folder. Correct it, or unset it to download.")
    return folder


def fetch(remote: RemoteFile) -> Path:
    """A checked local copy, to read and not to change. With a mirror, no URL is tried."""
    folder = mirror()
    copy = folder / remote.name if folder else None
    if copy and copy.exists():
        if not remote.matches(copy):
            raise UserError(
                f"{copy} is cut off or altered: its checksum should be {remote.checksum}. "
                f"Replace it with {remote.urls[0]}"
            )
        return copy
    if remote.matches(remote.cached):
        return remote.cached
    if folder:
        raise Unavailable(
            f"The mirror lacks {remote.name}. Save {remote.urls[0]} as {folder / remote.name}, "
            "or unset MPSIM_MIRROR to download it."
        )
    remote.cached.unlink(missing_ok=True)
    return _download(remote)


def _download(remote: RemoteFile) -> Path:
    import pooch

    downloader = pooch.HTTPDownloader(progressbar=Bars.terminal is not None, chunk_size=2**16, timeout=_TIMEOUTS)
    problems: dict[str, str] = {}
    worth_trying = list(remote.urls)
    for pause in _PAUSES:
        time.sleep(pause if worth_trying else 0)
        for url in tuple(worth_trying):
            logger.info(f"Downloading {url}")
            try:
                pooch.get_logger().addFilter(_silence)
                pooch.retrieve(url, remote.checksum, remote.cached.name, remote.cached.parent, downloader=downloader)
            except (OSError, ValueError) as error:
                problems[url], may_pass = _diagnose(error)
                if not may_pass:
                    worth_trying.remove(url)
            else:
                return remote.cached
            finally:
                pooch.get_logger().removeFilter(_silence)
    raise Unavailable(
        f"Could not download {remote.name}:\n"
        + "".join(f"  {url}: {problem}\n" for url, problem in problems.items())
        + f"Get it on another machine, save it as FOLDER/{remote.name}, and set MPSIM_MIRROR=FOLDER."
    )


def _silence(record: logging.LogRecord) -> bool:
    """pooch's logger writes straight to standard error, whatever the program's logging says."""
    return False


def _diagnose(error: OSError | ValueError) -> tuple[str, bool]:
    """What went wrong, and whether another attempt may go better. Without a network none will, so that fails fast."""
    from requests import exceptions
    from urllib3.exceptions import MaxRetryError

    if isinstance(error, exceptions.HTTPError) and error.response is not None:
        status = error.response.status_code
        return f"HTTP status {status}", status >= 500 or status in (408, 429)
    if isinstance(error, exceptions.SSLError):
        return "no secure connection (behind a proxy, set REQUESTS_CA_BUNDLE)", False
    if isinstance(error, exceptions.RequestException):
        if isinstance(error, ValueError):
            return "not a valid URL", False
        never_connected = bool(error.args) and isinstance(error.args[0], MaxRetryError)
        return ("no connection", False) if never_connected else ("the transfer was cut off", True)
    if isinstance(error, ValueError):
        return "the file has the wrong checksum", True
    raise error  # the local disk is at fault, and no other URL will mend that
