"""The settings in force for one file."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onnxlint import registry
from onnxlint.config.files import find_config
from onnxlint.config.options import Options, as_list
from onnxlint.config.patterns import matches
from onnxlint.config.targets import TargetSpec, overridden, targets_of
from onnxlint.errors import ConfigError, UsageError
from onnxlint.findings import Severity
from onnxlint.known_providers import find_provider
from onnxlint.model.dims import Pins, parse_shape, parse_size
from onnxlint.model.fixed_inputs import value_text
from onnxlint.providers.plan import Budget
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.target import SessionSettings, Target
from onnxlint.text import did_you_mean, quote

if TYPE_CHECKING:
    from onnxlint.config.schema import Config, Layer, TargetTable
    from onnxlint.rules import Rule


@dataclass(frozen=True)
class Settings:
    targets: tuple[Target, ...] = ()
    rules: tuple[Rule, ...] = ()
    pins: Pins = field(default_factory=Pins)
    inputs: Path | Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None
    severities: Mapping[Rule, Severity] = field(default_factory=dict)
    fail_on: Severity = Severity.ERROR
    ignored_nodes: tuple[tuple[str, Rule], ...] = ()
    budget: Budget = field(default_factory=Budget)
    static: bool = False
    ignored_rules: frozenset[Rule] = frozenset()
    """Those that `ignore` names, unlike those that `select` leaves out."""

    def ignores(self, rule: Rule, names: Iterable[str]) -> bool:
        patterns = [pattern for pattern, ignored in self.ignored_nodes if ignored is rule]
        return any(matches(name, pattern) for name in names for pattern in patterns)


class Resolver:
    """Layers the file's settings, its overrides and the options. Bad settings fail here, before any work."""

    def __init__(self, options: Options, runtimes: Runtimes, *, needs_rules: bool = True) -> None:
        if unknown := next((key for key in options if key not in Options.__annotations__), None):
            raise TypeError(
                f"unknown option {quote(unknown)}{did_you_mean(unknown, Options.__annotations__)}"
            )
        self._options, self._runtimes = options, runtimes
        self._needs_rules = needs_rules
        self._file = find_config(options.get("config", True))
        self._config: Config | None = None
        self.optional_pins: frozenset[str] = frozenset()
        """Of the dims and shapes in the options, those that some other file of the job has."""
        self.adjust: Callable[[Settings], Settings] = lambda settings: settings
        if self._file:
            from onnxlint.config.schema import validate  # imports pydantic

            self._config = validate(self._file)
            try:
                for layer in (self._config, *self._config.overrides):
                    self._layered(Settings(), layer)
                    specs = [self._spec(table) for table in layer.targets or []]
                    targets_of([spec for spec in specs if not spec.python], runtimes)
            except UsageError as error:
                raise ConfigError(f"{self._file.path}: {error}") from error
        if "browser" in options:
            runtimes.browser = fspath(options["browser"])
        elif self._config and self._config.browser:
            runtimes.browser = self._program(self._config.browser)
        self.settings(None)

    @property
    def has_targets(self) -> bool:
        """Whether the settings file names any."""
        layers = (self._config, *self._config.overrides) if self._config else ()
        return any(layer.targets for layer in layers)

    def settings(self, path: Path | None) -> Settings:
        rules = registry.all_rules() if self._needs_rules else ()
        settings, specs, options = Settings(rules=rules), [TargetSpec()], self._options
        if self._config:
            overrides = [
                o for o in self._config.overrides if path and self._file and self._file.names(path, o.models)
            ]
            for layer in (self._config, *overrides):
                settings = self._layered(settings, layer)
                specs = [self._spec(table) for table in layer.targets or []] or specs
        inputs = options.get("inputs", settings.inputs)
        try:
            fail_on = Severity(options.get("fail_on", settings.fail_on))
        except ValueError as error:
            raise UsageError(f"fail_on is error, warning or info, not {options['fail_on']!r}") from error
        select = as_list(options["select"]) if "select" in options else None
        resolved = replace(
            settings,
            targets=targets_of(overridden(specs, options), self._runtimes),
            rules=_selected(settings.rules, select, as_list(options.get("ignore"))),
            pins=_pinned(
                settings.pins,
                options.get("dims", {}),
                options.get("shapes", {}),
                options.get("values", {}),
                self.optional_pins,
            ),
            inputs=Path(inputs) if isinstance(inputs, str | PathLike) else inputs,
            fail_on=fail_on,
            ignored_rules=settings.ignored_rules | _named(as_list(options.get("ignore"))),
            static=options.get("static", settings.static),
        )
        return self.adjust(resolved)

    def _layered(self, below: Settings, layer: Layer) -> Settings:
        # The top level serves every model, so a model need not have all of its dims.
        optional = frozenset([*layer.dims, *layer.shapes, *layer.values] if layer is self._config else [])
        severities = {
            r: Severity(name) for key, name in layer.severity.items() for r in registry.matching(key)
        }
        ignored = []
        for entry in layer.ignore_nodes:
            for rule in _selected((), entry.rules, []):
                ignored += [(pattern, rule) for pattern in entry.nodes]
        return Settings(
            rules=_selected(below.rules, layer.select, layer.ignore),
            pins=_pinned(below.pins, layer.dims, layer.shapes, layer.values, optional),
            inputs=self._beside_file(layer.inputs) if layer.inputs else below.inputs,
            severities={**below.severities, **severities},
            fail_on=Severity(layer.fail_on or below.fail_on),
            ignored_nodes=(*below.ignored_nodes, *ignored),
            budget=replace(
                below.budget,
                **layer.model_dump(include={"max_partitions", "min_compute_share"}, exclude_none=True),
            ),
            static=below.static if layer.static is None else layer.static,
            ignored_rules=below.ignored_rules | _named(layer.ignore),
        )

    def _spec(self, table: TargetTable) -> TargetSpec:
        libraries = tuple(map(self._beside_file, table.custom_op_libraries))
        session = SessionSettings(table.opt_level, tuple(table.disabled_optimizers), libraries)
        python_name = table.python and self._program(table.python)
        options = {key: str(value) for key, value in table.options.items()}
        return TargetSpec(
            find_provider(table.ep), options, table.ort, python_name, session, table.platform, table.build
        )

    def _program(self, name: str) -> str:
        """A path from the file's folder, or else a command."""
        path = self._beside_file(name)
        return str(path) if path.exists() else name

    def _beside_file(self, relative: str) -> Path:
        assert self._file
        return self._file.path.parent / Path(relative).expanduser()


def _selected(below: Iterable[Rule], select: Sequence[str] | None, ignore: Sequence[str]) -> tuple[Rule, ...]:
    chosen = set(below if select is None else ())
    steps = [(selector, True) for selector in select or ()] + [(selector, False) for selector in ignore]
    for selector, is_on in sorted(steps, key=lambda step: registry.specificity(step[0])):
        named = set(registry.matching(selector))
        chosen = chosen | named if is_on else chosen - named
    return tuple(sorted(chosen, key=lambda rule: rule.code))


def _named(selectors: Sequence[str]) -> frozenset[Rule]:
    return frozenset(rule for selector in selectors for rule in registry.matching(selector))


def _pinned(
    below: Pins,
    dims: Mapping[str, int],
    shapes: Mapping[str, str | Sequence[int]],
    values: Mapping[str, Any],
    optional: frozenset[str],
) -> Pins:
    return Pins(
        {**below.dims, **{name: parse_size(size, f"dim {quote(name)}") for name, size in dims.items()}},
        {**below.shapes, **{name: parse_shape(shape, name) for name, shape in shapes.items()}},
        (below.optional - {*dims, *shapes, *values}) | optional,
        {**below.values, **{name: value_text(value, name) for name, value in values.items()}},
    )
