"""A target: an execution provider, its options, an ONNX Runtime release, session settings and a platform."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal, cast

from onnxlint import releases
from onnxlint.known_providers import all_providers, find_provider, provider_of
from onnxlint.platforms import Platform, this_platform
from onnxlint.releases import Release

if TYPE_CHECKING:
    from onnxlint.providers.interface import Provider

OptLevel = Literal["disable", "basic", "extended", "all"]
_USUAL = cast("Platform", "where the provider lives")


@dataclass(frozen=True)
class SessionSettings:
    opt_level: OptLevel = "all"
    disabled_optimizers: tuple[str, ...] = ()
    custom_op_libraries: tuple[Path, ...] = ()


@dataclass(frozen=True)
class Target:
    ep: str
    release: Release
    options: tuple[tuple[str, str], ...] = ()
    session: SessionSettings = SessionSettings()
    python: Path | None = None
    """The user's own interpreter; None means the installed release or a cached one."""
    platform: Platform = _USUAL
    build: str | None = None
    """One of the provider's `builds`."""

    def __post_init__(self) -> None:
        if self.platform == _USUAL:
            object.__setattr__(self, "platform", self.provider.default_platform)

    @property
    def provider(self) -> "Provider":
        provider = provider_of(self.ep)
        return provider.builds[self.build] if self.build else provider

    @property
    def provider_name(self) -> str:
        """The name that ONNX Runtime knows the provider by."""
        return self.provider.name

    @property
    def provider_title(self) -> str:
        notes = self.provider.describe_options(self)
        return f"{self.provider.title} ({', '.join(notes)})" if notes else self.provider.title

    @property
    def is_cpu(self) -> bool:
        """Whether it has no provider but the one that every session falls back to."""
        return self.ep == "cpu"

    def option(self, key: str, default: str = "") -> str:
        return dict(self.options).get(key, default)

    def on_cpu(self) -> "Target":
        """The session that can always be had: on this machine's CPU."""
        return replace(self, ep="cpu", options=(), platform=this_platform(), build=None)

    @property
    def kind(self) -> tuple[object, ...]:
        """The same for targets with one provider and its options, whatever their release."""
        return self.ep, self.build, self.options

    def here(self) -> "Target":
        """What a real session for this target is."""
        return replace(self, platform=this_platform())

    @property
    def stand_in(self) -> str | None:
        """What to say of a real session, where this machine is not the target's platform."""
        if self.platform == this_platform():
            return None
        return f"the sessions ran on {this_platform()}, standing in for {self.platform}"

    @property
    def has_usual_platform(self) -> bool:
        return self.platform == self.provider.default_platform

    def at_level(self, opt_level: OptLevel) -> "Target":
        return replace(self, session=replace(self.session, opt_level=opt_level))

    def without(self, optimizers: Iterable[str]) -> "Target":
        names = (*self.session.disabled_optimizers, *optimizers)
        return replace(self, session=replace(self.session, disabled_optimizers=names))

    def __str__(self) -> str:
        return describe_targets([self])


def describe_targets(targets: Iterable[Target]) -> str:
    """One clause for each provider, with its releases."""
    by_provider: dict[str, list[Release]] = {}
    for target in targets:
        where = "" if target.has_usual_platform else f" on {target.platform}"
        by_provider.setdefault(target.provider_title + where, []).append(target.release)
    return "; ".join(f"{title}, ONNX Runtime {releases.describe(on)}" for title, on in by_provider.items())


def provider_key(name: str) -> str:
    """'coreml' for 'CoreML', 'coreml' or 'CoreMLExecutionProvider'."""
    return find_provider(name).key


if not TYPE_CHECKING:

    def __getattr__(name):
        """Two tables that programs may import from here."""
        if name == "PROVIDER_NAMES":
            return {provider.key: provider.name for provider in all_providers()}
        if name == "PROVIDER_TITLES":
            return {provider.key: provider.title for provider in all_providers()}
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
