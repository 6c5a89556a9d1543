"""How a caller directs a search beyond what a study file can say, as `mpsim tune` does."""

from typing import TYPE_CHECKING, Protocol

from .space import Point

if TYPE_CHECKING:
    from .schedule import Schedule


class Steering(Protocol):
    """Decides where a search looks and when it stops. Each point's first trial sends its weights home."""

    @property
    def seconds_left(self) -> float:
        """At most how long the search will go on, to show the user."""

    def on_results(self, schedule: "Schedule") -> None:
        """Called once the earlier records are read, and again whenever there may be more."""

    def focus(self, schedule: "Schedule") -> list[Point]:
        """Partial points, of which the next draw completes the first that it can. With none, nothing is drawn now."""

    def admits(self, schedule: "Schedule", point: Point) -> bool:
        """Whether a point's trials may be queued now. A refused point is left for a later command."""

    def is_over(self, schedule: "Schedule") -> bool:
        """Whether to drop the running trials and end. It is asked several times a second."""
