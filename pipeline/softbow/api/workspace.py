"""The store, the workers and the terminal that one command works with."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from softbow.runtime.cluster import Target
from softbow.runtime.executor import Executor
from softbow.storage.store import Store

if TYPE_CHECKING:
    from rich.console import Console


@dataclass(frozen=True)
class Workspace:
    store: Store
    where: Target | None
    """None computes in this process."""
    console: "Console | None"
    """For progress and notes. None is silent."""

    def __post_init__(self) -> None:
        if self.where is not None:
            self.where.validate()

    def pool(self, *visible: Path) -> Executor:
        """Workers that can read `visible`. They are started by the first task."""
        root = self.store.root
        return Executor(
            self.where, store=root, logs=root / "logs", visible=visible, console=self.console
        )
