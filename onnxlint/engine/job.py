"""What the files of one command or API call share: settings and workers. It imports onnx late."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

from onnxlint.config.options import Options, notifier
from onnxlint.errors import ModelError, UsageError
from onnxlint.runtime.runtimes import DEFAULT_TIMEOUT, Runtimes
from onnxlint.text import did_you_mean, quote

if TYPE_CHECKING:
    from onnxlint.config.settings import Settings
    from onnxlint.model.dims import Pins
    from onnxlint.model.model import Model
    from onnxlint.runtime.session import Feeds


class Job:
    def __init__(
        self,
        options: Options,
        *,
        tolerant: bool = False,
        needs_sessions: bool = False,
        needs_rules: bool = True,
    ) -> None:
        """`tolerant` admits a broken environment, for examining it.

        With `needs_sessions`, the worker starts on another core while onnx and the rules are imported.
        """
        timeout = options.get("timeout", DEFAULT_TIMEOUT)
        if not 0 < timeout < 10**6:
            raise UsageError(f"the timeout must be a positive number of seconds, not {timeout}")
        self.options = options
        self._notify = notifier(options)
        self.held_notices: list[str] | None = None
        """While this is a list, the notices about a file collect in it."""
        self.is_repeatable = True
        self._latest: tuple[Model, Settings] | None = None
        self.runtimes = Runtimes(offline=options.get("offline", False), timeout=timeout, notify=self._notify)
        self.runtimes.progress = options.get("progress", self.runtimes.progress)
        self.runtimes.is_tolerant = tolerant
        try:
            if needs_sessions and "ort" not in options and "python" not in options:
                self.runtimes.warm_up()
            from onnxlint.config.settings import Resolver

            self.resolver = Resolver(options, self.runtimes, needs_rules=needs_rules)
        except BaseException:
            self.runtimes.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.runtimes.close()

    def notify(self, message: str) -> None:
        (self._notify if self.held_notices is None else self.held_notices.append)(message)

    def settings(self, model: Model) -> Settings:
        """With the pins as they hold for this model."""
        from onnxlint.engine import pins

        if self._latest and self._latest[0] is model:
            return self._latest[1]
        settings = self.resolver.settings(model.path)
        real = pins.pinnable_names(model)
        for name in sorted(settings.pins.optional - pins.found_in(model, settings.pins.optional)):
            if hint := did_you_mean(name, real, cutoff=0.8):
                self.notify(f"{label(model)} has no dim or input {quote(name)}{hint}")
        own = pins.pins_of(model, settings.pins, lambda text: self.notify(f"{label(model)}: {text}"))
        self._latest = model, replace(settings, pins=own)
        return self._latest[1]

    def pins_for(self, model: Model) -> Pins:
        """What the user gave, without what is meant for other models."""
        from onnxlint.engine.pins import found_in

        pins = self.resolver.settings(model.path).pins
        foreign = pins.optional - found_in(model, pins.optional)
        dims = {name: size for name, size in pins.dims.items() if name not in foreign}
        shapes = {name: shape for name, shape in pins.shapes.items() if name not in foreign}
        values = {name: text for name, text in pins.values.items() if name not in foreign}
        return replace(pins, dims=dims, shapes=shapes, values=values)

    def share_pins_among(self, paths: Iterable[Path]) -> None:
        from onnxlint.model.read import read_model

        def readable() -> Iterator[Model]:
            for path in paths:
                with suppress(ModelError):
                    yield read_model(path)

        self.share_pins_among_models(readable())

    def share_pins_among_models(self, models: Iterable[Model]) -> None:
        """With several models, a dim, shape or value is a mistake only if none of them has it."""
        from onnxlint.engine.pins import found_in

        options = self.options
        wanted = {*options.get("dims", {}), *options.get("shapes", {}), *options.get("values", {})}
        found: set[str] = set()
        for model in models if wanted else ():
            found |= found_in(model, wanted)
            if found == wanted:
                break
        self.resolver.optional_pins = frozenset(found)


def label(model: Model) -> str:
    return str(model.path) if model.path else "<model>"


def user_samples(model: Model, settings: Settings) -> list[Feeds] | None:
    from onnxlint.runtime.inputs import load_samples

    return None if settings.inputs is None else load_samples(settings.inputs, model.proto.graph)


def user_feeds(model: Model, settings: Settings) -> Feeds | None:
    """The first sample."""
    samples = user_samples(model, settings)
    return samples[0] if samples else None
