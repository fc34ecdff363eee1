"""What the scheduler's parts have in common."""

from dataclasses import dataclass
from typing import dataclass_transform

from haizead.scheduler.state.scheduler_state import SchedulerState


@dataclass_transform(eq_default=False)
@dataclass(eq=False, repr=False)
class Component:
    """A subclass is a dataclass. Its fields are the state, then the components that it calls, then what it owns."""

    _state: SchedulerState

    def __init_subclass__(cls) -> None:
        cls.__doc__ = cls.__doc__ or cls.__name__  # which `dataclass` would take long to make up
        dataclass(cls, eq=False, repr=False)
