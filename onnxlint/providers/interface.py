"""The interface between onnxlint and one execution provider."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from onnxlint.platforms import PLATFORMS, Platform, this_platform
from onnxlint.providers.options import Option, Unread
from onnxlint.runtime.arithmetic import HalfArithmetic
from onnxlint.runtime.packages import Package
from onnxlint.runtime.setup import SessionSetup
from onnxlint.text import quote

if TYPE_CHECKING:
    from onnxlint.model.model import Model
    from onnxlint.providers.refusals import Observed
    from onnxlint.providers.support import Support
    from onnxlint.releases import Release
    from onnxlint.reports import Examination
    from onnxlint.runtime.hosts import Host
    from onnxlint.runtime.runtimes import Runtimes
    from onnxlint.target import Target


@dataclass(frozen=True, eq=False)
class Provider:
    """Its facts are fields. A provider with quirks is a subclass, which overrides the methods."""

    key: str
    """As in `--ep coreml`."""
    name: str
    """As ONNX Runtime spells it: 'CoreMLExecutionProvider'."""
    title: str
    """As messages call it: 'CoreML'."""
    support: Callable[[], Support] | None = None
    """Makes the model of which nodes it takes. Without one, only the real provider can tell."""
    aliases: tuple[str, ...] = ()
    options: Mapping[str, Option] = field(default_factory=dict)
    rejects_unknown_options: bool = False
    """Whether it refuses to start on another name. If not, it may also know more than `options`."""
    platforms: tuple[Platform, ...] = PLATFORMS
    """Where it exists, the most usual first."""
    package: Package | None = None
    """What to install, where ONNX Runtime's usual build lacks it and it runs on an ordinary machine."""
    module: str | None = None
    """The Python package of its plugin library, which scripts import to register it."""
    depends_on_environment: bool = False
    """Whether its findings may change while the model and the packages stay, so that none is cached."""
    computes_in_half: bool = False
    """Whether it really rounds the tensors of a float16 model, under some options at least."""
    builds: Mapping[str, Provider] = field(default_factory=dict)
    """What it is in other distributions of ONNX Runtime, by their name for `--build`. They share its key."""
    is_cpu: bool = False
    """Whether all that it runs are ONNX Runtime's CPU kernels."""
    cpu_kernels: str = "cpu"
    """The table in `ort/data/` of the CPU kernels that come with it."""
    is_in_python: bool = True
    """If not, `host` runs its sessions."""
    stand_in_package: str | None = None
    """What a user can install for `has_stand_in`."""
    explains_refusals: bool = False
    """Whether `observed_refusals` makes a session that says why, so that `fix` can search against it."""

    @property
    def is_predicted(self) -> bool:
        return self.support is not None

    @property
    def has_kernel_table(self) -> bool:
        return self.support is not None and self.support().has_kernel_table

    @property
    def default_platform(self) -> Platform:
        return this_platform() if this_platform() in self.platforms else self.platforms[0]

    def describe_options(self, target: Target) -> list[str]:
        """What follows the title, in brackets."""
        return [f"{key}={value}" for key, value in target.options]

    def default_release(self, installed: Release | None) -> Release | None:
        """For a target without `--ort`."""
        return self.package.default_release(installed) if self.package else installed

    def caveats(self, target: Target) -> list[str]:
        """What the user should know about how well this target is known."""
        return []

    def host(self, runtimes: Runtimes, target: Target) -> Host:
        """Only for a provider that is not in Python."""
        raise NotImplementedError(f"{self.title} has no host")

    def has_stand_in(self, runtimes: Runtimes, target: Target) -> bool:
        """Whether `observed_refusals` can ask something else, where no session can be made."""
        return False

    def observed_refusals(self, runtimes: Runtimes, model: Model, target: Target) -> Observed:
        """Which nodes it does not take, and why. Each node of the model has a name."""
        raise NotImplementedError(f"{self.title} gives no reasons")

    def session_setup(self, target: Target) -> SessionSetup:
        """How a real session is given this provider."""
        return SessionSetup(self.name, self.without_caches(dict(target.options)))

    def half_arithmetic(self, target: Target) -> HalfArithmetic | None:
        """How it computes float16. None if it mostly does so in float32, as the CPU does."""
        return HalfArithmetic() if self.computes_in_half else None

    def without_caches(self, options: Mapping[str, str]) -> dict[str, str]:
        caches = {key for key, option in self.options.items() if option.is_cache}
        return {key: value for key, value in options.items() if key not in caches}

    def why_no_device(self, failure: str) -> str | None:
        """What the machine lacks, if that is why session creation failed with this text."""
        return None

    def unread_options(self, target: Target) -> Iterable[Unread]:
        """The target's options that its release does not read."""
        for key, _ in target.options:
            option = self.options.get(key)
            if option and target.release.minor < option.since:
                effect = "then does not start" if self.rejects_unknown_options else "ignores it"
                message = f"{self.title} has the option {quote(key)} only from ONNX Runtime 1.{option.since}"
                yield Unread(key, message, f"the provider {effect}")

    def registers_op(self, domain: str, op_type: str) -> bool:
        """Whether it brings this op itself, although ONNX Runtime has no schema for it."""
        return False

    def examine(self, runtimes: Runtimes, environment: Target, in_use: Collection[str]) -> list[Examination]:
        """Its own lines for `doctor`. `in_use` names the providers that are listed or asked for."""
        return []
