"""What a format's reader is given, and what it gives back."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from rollscope.producers.importers.report import Report


class Unreadable(Exception):
    """The rest of a file cannot be read without guessing. The message names the cause."""


class Line(NamedTuple):
    number: int
    text: str
    ended: bool = True
    """False for a last line without a line end, which its writer may not have finished."""


@dataclass(slots=True)
class Record:
    """What a file says about a step: scalars, or one rollout."""

    step: int
    metrics: dict[str, float] = field(default_factory=dict)
    rollout: dict[str, Any] | None = None
    """The fields of a `rollout` event."""
    run: str | None = None
    """The run's name, where the file gives one."""
    time: float | None = None
    began: float | None = None
    """When the process that wrote the file started, where the file tells."""
    covers: int = 1
    """How many steps a file's first record stands for."""


class Sealed(NamedTuple):
    """A batch that needs no conversion."""

    line: Line


class Reader:
    """One format. A reader is fed a file piece by piece, so the same code imports and follows."""

    name: ClassVar[str]
    anywhere: ClassVar[bool] = False
    """Its lines may come after any amount of other output."""
    appended: ClassVar[bool] = True
    """False where the writer replaces the whole file."""
    restarts: ClassVar[bool] = True
    """False where another file with the same steps is another view of them, and no new attempt."""

    several_runs = False

    def __init__(self, head: Sequence[Line], report: Report) -> None:
        """`head` is a preview: its lines are fed too."""
        self.report = report

    @classmethod
    def claims(cls, head: Sequence[Line]) -> bool:
        raise NotImplementedError

    def read(self, line: Line) -> Iterable[Record | Sealed]:
        """Raises Unreadable."""
        raise NotImplementedError

    def finish(self) -> None:
        """The file has ended. Raises Unreadable."""
