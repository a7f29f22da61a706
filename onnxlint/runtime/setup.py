"""How a session is given a provider. Plain data, which each provider fills in and the worker follows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

CPU_NAME = "CPUExecutionProvider"


@dataclass(frozen=True)
class Library:
    """A plugin library, which is registered where the build does not have the provider itself."""

    module: str
    """The Python package whose `get_library_path()` finds it."""
    options: Mapping[str, str] = field(default_factory=dict)
    """Provider options that only the library needs."""
    options_from_module: Mapping[str, str] = field(default_factory=dict)
    """More of them, each with the function of `module` that gives its value."""
    environment: Mapping[str, str] = field(default_factory=dict)
    """Variables to set first, unless the user has."""
    preload: Sequence[str] = ()
    """Shared libraries to load first."""


@dataclass(frozen=True)
class SessionSetup:
    name: str
    """Of the provider to ask ONNX Runtime for. One that is only simulated names the CPU's."""
    options: Mapping[str, str] = field(default_factory=dict)
    config: Mapping[str, str] = field(default_factory=dict)
    """Session configuration entries."""
    library: Library | None = None
    reads_placement_from_log: bool = False
    """For a release whose own record of the placement is wrong."""
    why_impossible: str | None = None
    """Where no session can be given the target's options."""

    @property
    def is_on_cpu(self) -> bool:
        return self.name == CPU_NAME
