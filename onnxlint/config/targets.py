"""Turn what the user said about providers, releases and sessions into targets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import get_args

from onnxlint import releases
from onnxlint.config.options import Options, as_list
from onnxlint.errors import UsageError
from onnxlint.providers.options import KNOWN_OPTIONS
from onnxlint.runtime.live import default_release
from onnxlint.runtime.runtimes import Runtimes, find_python
from onnxlint.target import PROVIDER_TITLES, OptLevel, SessionSettings, Target, provider_key
from onnxlint.text import did_you_mean, listing, quote


@dataclass(frozen=True)
class TargetSpec:
    """One provider, on one or many releases."""

    ep: str = "cpu"
    options: Mapping[str, str] = field(default_factory=dict)
    ort: str | None = None
    python: str | None = None
    session: SessionSettings = field(default_factory=SessionSettings)


def overridden(specs: Sequence[TargetSpec], options: Options) -> list[TargetSpec]:
    """`ep` picks from the configured targets, or adds one. Every other option applies to them all."""
    if eps := list(dict.fromkeys(map(provider_key, as_list(options.get("ep"))))):
        specs = [w for ep in eps for w in [w for w in specs if w.ep == ep] or [TargetSpec(ep)]]
    given = {key: str(value) for key, value in options.get("ep_options", {}).items()}
    takers = {key: _takers(key, [spec.ep for spec in specs]) for key in given}
    level = options.get("opt_level")
    if level and level not in get_args(OptLevel):
        raise UsageError(
            f"the optimization level is {listing(get_args(OptLevel), last='or')}, not {quote(level)}"
        )
    changed = []
    for spec in specs:
        session = SessionSettings(
            level or spec.session.opt_level,
            (*spec.session.disabled_optimizers, *as_list(options.get("disabled_optimizers"))),
            (*spec.session.custom_op_libraries, *map(Path, options.get("custom_op_libraries", ()))),
        )
        own = {key: value for key, value in given.items() if spec.ep in takers[key]}
        new = replace(spec, options={**spec.options, **own}, session=session)
        if "ort" in options or "python" in options:
            new = replace(new, ort=options.get("ort"), python=str(options.get("python", "")) or None)
        changed.append(new)
    return changed


def _takers(key: str, eps: Sequence[str]) -> list[str]:
    """The providers that an option is for: those that know it, else those that may."""
    tabled = {ep: KNOWN_OPTIONS[ep] for ep in eps if ep in KNOWN_OPTIONS}
    lenient = [ep for ep in eps if ep != "cpu" and not (ep in tabled and tabled[ep].rejects_others)]
    if takers := [ep for ep, known in tabled.items() if key in known.values] or lenient:
        return takers
    names = [name for known in tabled.values() for name in known.values]
    providers = listing((PROVIDER_TITLES[ep] for ep in dict.fromkeys(eps)), last="or")
    hint = did_you_mean(key, names, cutoff=0) or "; name the provider with --ep"
    raise UsageError(f"{quote(key)} is no option of {providers}{hint}")


def targets_of(specs: Sequence[TargetSpec], runtimes: Runtimes) -> tuple[Target, ...]:
    targets = []
    for spec in specs:
        _require_valid(spec)
        libraries = tuple(dict.fromkeys(path.absolute() for path in spec.session.custom_op_libraries))
        session = replace(spec.session, custom_op_libraries=libraries)
        python = find_python(spec.python) if spec.python else None
        present = runtimes.release_in(python) if python else default_release(spec.ep, runtimes.installed)
        chosen = releases.select(spec.ort, present)
        if python and present not in chosen:
            raise UsageError(f"{quote(str(python))} has ONNX Runtime {present}, not {spec.ort}")
        chosen = [present] if python and present else chosen
        targets += [
            Target(spec.ep, release, tuple(spec.options.items()), session, python) for release in chosen
        ]
    return tuple(dict.fromkeys(targets))


def _require_valid(spec: TargetSpec) -> None:
    for key, value in spec.options.items():
        _takers(key, [spec.ep])
        allowed = KNOWN_OPTIONS[spec.ep].values.get(key) if spec.ep in KNOWN_OPTIONS else None
        if allowed and value not in allowed:
            raise UsageError(f"{key} is {listing(allowed, limit=10, last='or')}, not {quote(value)}")
    for path in spec.session.custom_op_libraries:
        if not path.is_file():
            raise UsageError(f"there is no custom op library at {quote(str(path))}")
