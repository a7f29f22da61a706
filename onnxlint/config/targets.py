"""Turn what the user said about providers, releases, platforms and sessions into targets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import get_args

from onnxlint import releases
from onnxlint.config.options import Options, as_list
from onnxlint.errors import UsageError
from onnxlint.known_providers import all_providers, find_provider
from onnxlint.ort import wheels
from onnxlint.platforms import PLATFORMS, Platform
from onnxlint.providers import cpu
from onnxlint.providers.interface import Provider
from onnxlint.releases import Release
from onnxlint.runtime.runtimes import Runtimes, find_python
from onnxlint.target import OptLevel, SessionSettings, Target
from onnxlint.text import did_you_mean, listing, quote


@dataclass(frozen=True)
class TargetSpec:
    """One provider on one platform, with one or many releases."""

    provider: Provider = cpu.PROVIDER
    options: Mapping[str, str] = field(default_factory=dict)
    ort: str | None = None
    python: str | None = None
    session: SessionSettings = field(default_factory=SessionSettings)
    platform: Platform | None = None
    build: str | None = None

    @property
    def built(self) -> Provider:
        """The provider as it is in this build."""
        if self.build and self.build not in self.provider.builds:
            builds = listing(self.provider.builds, last="or")
            if not builds:
                raise UsageError(f"{self.provider.title} has no builds; one goes with --ep {_with_builds()}")
            raise UsageError(f"the build is {builds}, not {quote(self.build)}")
        return self.provider.builds[self.build] if self.build else self.provider


def _with_builds() -> str:
    return listing((provider.key for provider in all_providers() if provider.builds), last="or")


def overridden(specs: Sequence[TargetSpec], options: Options) -> list[TargetSpec]:
    """`ep` picks from the configured targets, or adds one. Every other option applies to them all."""
    if names := as_list(options.get("ep")):
        specs = _picked(specs, names)
    if builds := as_list(options.get("build")):
        specs = _in_builds(specs, builds)
    given = {key: str(value) for key, value in options.get("ep_options", {}).items()}
    providers = [spec.built for spec in specs]
    takers = {key: _takers(key, providers) for key in given}
    platforms = [_platform(name) for name in as_list(options.get("platform"))]
    changed = []
    for spec in specs:
        own = {key: value for key, value in given.items() if spec.built in takers[key]}
        new = replace(spec, options={**spec.options, **own}, session=_session(spec.session, options))
        if "ort" in options or "python" in options:
            new = replace(new, ort=options.get("ort"), python=str(options.get("python", "")) or None)
        changed += [replace(new, platform=platform) for platform in platforms] or [new]
    return changed


def _picked(specs: Sequence[TargetSpec], names: Sequence[str]) -> list[TargetSpec]:
    picked = []
    for provider in dict.fromkeys(map(find_provider, names)):
        configured = [spec for spec in specs if spec.provider is provider]
        picked += configured or [TargetSpec(provider)]
    return picked


def _in_builds(specs: Sequence[TargetSpec], builds: Sequence[str]) -> list[TargetSpec]:
    """Providers without builds stay as they are, unless there are no others."""
    has_takers = any(spec.provider.builds for spec in specs)
    changed = []
    for spec in specs:
        changed += (
            [replace(spec, build=build) for build in builds]
            if spec.provider.builds or not has_takers
            else [spec]
        )
    return changed


def _platform(name: str) -> Platform:
    for platform in PLATFORMS:
        if platform == name.lower():
            return platform
    raise UsageError(f"the platform is {listing(PLATFORMS, limit=10, last='or')}, not {quote(name)}")


def _session(configured: SessionSettings, options: Options) -> SessionSettings:
    level = options.get("opt_level")
    if level and level not in get_args(OptLevel):
        raise UsageError(
            f"the optimization level is {listing(get_args(OptLevel), last='or')}, not {quote(level)}"
        )
    return SessionSettings(
        level or configured.opt_level,
        (*configured.disabled_optimizers, *as_list(options.get("disabled_optimizers"))),
        (*configured.custom_op_libraries, *map(Path, options.get("custom_op_libraries", ()))),
    )


def _takers(key: str, providers: Sequence[Provider]) -> list[Provider]:
    """The providers that an option is for: those that know it, else those that may."""
    knowing = [provider for provider in providers if key in provider.options]
    lenient = [provider for provider in providers if not provider.rejects_unknown_options]
    if knowing or lenient:
        return knowing or lenient
    names = [name for provider in providers for name in provider.options]
    titles = listing(dict.fromkeys(provider.title for provider in providers), last="or")
    hint = did_you_mean(key, names, cutoff=0) or "; name the provider with --ep"
    raise UsageError(f"{quote(key)} is no option of {titles}{hint}")


def targets_of(specs: Sequence[TargetSpec], runtimes: Runtimes) -> tuple[Target, ...]:
    targets = []
    for spec in specs:
        _require_valid(spec)
        libraries = tuple(dict.fromkeys(path.absolute() for path in spec.session.custom_op_libraries))
        session = replace(spec.session, custom_op_libraries=libraries)
        python = find_python(spec.python) if spec.python else None
        platform = spec.platform or spec.provider.default_platform
        chosen = [_release_of(python, spec, runtimes)] if python else _releases(spec, runtimes)
        options = tuple(spec.options.items())
        targets += [
            Target(spec.provider.key, release, options, session, python, platform, spec.build)
            for release in chosen
        ]
        if platform not in spec.provider.platforms:
            runtimes.notify(f"{spec.provider.title} does not exist on {platform}")
    for target in targets:
        for caveat in target.provider.caveats(target):
            runtimes.notify(caveat)
    return tuple(dict.fromkeys(targets))


def _release_of(python: Path, spec: TargetSpec, runtimes: Runtimes) -> Release:
    present = runtimes.release_in(python)
    if present not in releases.select(spec.ort, present):
        raise UsageError(f"{quote(str(python))} has ONNX Runtime {present}, not {spec.ort}")
    return present


def _releases(spec: TargetSpec, runtimes: Runtimes) -> list[Release]:
    present = spec.built.default_release(runtimes.installed)
    platform = spec.platform or spec.provider.default_platform
    chosen = releases.select(spec.ort, present)
    published = [release for release in chosen if wheels.has_wheel(release, platform)]
    if published:
        return published
    if spec.ort is None and (spec.platform or present is None):
        return [wheels.newest(platform)]
    if spec.ort:
        # C and C# packages, and builds from source, reach further than the wheels.
        runtimes.notify(f"ONNX Runtime {releases.describe(chosen)} has no wheel for {platform}")
    return chosen


def _require_valid(spec: TargetSpec) -> None:
    for key, value in spec.options.items():
        _takers(key, [spec.built])
        option = spec.built.options.get(key)
        if option and option.values and value not in option.values:
            raise UsageError(f"{key} is {listing(option.values, limit=10, last='or')}, not {quote(value)}")
    for path in spec.session.custom_op_libraries:
        if not path.is_file():
            raise UsageError(f"there is no custom op library at {quote(str(path))}")
