"""Say where a user's code failed.

Every trial imports this, so it is apart from user_file.py: reaching code that loads modules by computed names would
make all of mpsim part of each trial's id.
"""

import contextlib
import traceback
from bdb import BdbQuit
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from mpsim.pipeline.core.errors import UserError

ENTRY_POINTS = "mpsim.systems"  # the group in which installed packages offer their systems
MODULE_PREFIX = "mpsim_user_"  # of the module names of users' files


def user_traceback(error: BaseException) -> str | None:
    """The error's traceback from where it enters a user's file or an installed system. None if it enters neither."""
    packages = {each.module.partition(".")[0] for each in entry_points(group=ENTRY_POINTS)} - {"mpsim"}
    place = error.__traceback__
    while place:
        module = str(place.tb_frame.f_globals.get("__name__"))
        if module.startswith(MODULE_PREFIX) or module.partition(".")[0] in packages:
            return formatted_from(error, place)
        place = place.tb_next
    return None


def formatted_from(error: BaseException, place: Any) -> str:
    trace = traceback.TracebackException(type(error), error, place)
    hidden = (__file__, str(Path(__file__).with_name("user_file.py")), contextlib.__file__)
    trace.stack[:] = [frame for frame in trace.stack if frame.filename not in hidden]
    return "".join(trace.format()).rstrip()


@contextmanager
def blaming_user_code() -> Iterator[None]:
    """Turn an exception that came through a user's system into a UserError with their part of the traceback."""
    try:
        yield
    except (UserError, BdbQuit):  # the second means that the user has quit the debugger
        raise
    except Exception as error:
        trace = user_traceback(error)
        if trace is None:
            raise
        raise UserError(f"Your system failed.\n{trace}") from error


@contextmanager
def exit_as_error() -> Iterator[None]:
    """Turn a system's `sys.exit` into a UserError, or `sys.exit(0)` would end the command as if it had succeeded.

    This package enters a user's code only inside this block, so no caller has to expect a SystemExit.
    """
    try:
        yield
    except SystemExit as error:
        trace = user_traceback(error)
        if trace is None:
            raise
        raise UserError(
            f"Your system called sys.exit({error.code!r}). Return a result there, or raise an exception.\n{trace}"
        ) from error
