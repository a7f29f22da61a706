"""What the files of one command or API call share: settings and workers. It imports onnx late."""

from __future__ import annotations

from collections.abc import Iterable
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
    def __init__(self, options: Options, *, tolerant: bool = False, needs_sessions: bool = False) -> None:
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
        self.runtimes = Runtimes(offline=options.get("offline", False), timeout=timeout, notify=self._notify)
        self.runtimes.progress = options.get("progress", self.runtimes.progress)
        self.runtimes.is_tolerant = tolerant
        try:
            if needs_sessions and "ort" not in options and "python" not in options:
                self.runtimes.warm_up()
            from onnxlint.config.settings import Resolver

            self.resolver = Resolver(options, self.runtimes)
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
        settings = self.resolver.settings(model.path)
        real = _pinnable_names(model)
        for name in sorted(settings.pins.optional - real):
            if hint := did_you_mean(name, real, cutoff=0.8):
                self.notify(f"{label(model)} has no dim or input {quote(name)}{hint}")
        return settings

    def pins_for(self, model: Model) -> Pins:
        """The sizes that the user gave, without those that are meant for other models."""
        pins = self.resolver.settings(model.path).pins
        foreign = pins.optional - _pinnable_names(model)
        dims = {name: size for name, size in pins.dims.items() if name not in foreign}
        shapes = {name: shape for name, shape in pins.shapes.items() if name not in foreign}
        return replace(pins, dims=dims, shapes=shapes)

    def share_pins_among(self, paths: Iterable[Path]) -> None:
        """With several models, a dim or shape is a mistake only if none of them has it."""
        from onnxlint.model.read import read_model

        wanted = {*self.options.get("dims", {}), *self.options.get("shapes", {})}
        found: set[str] = set()
        for path in paths:
            if found == wanted:
                break
            with suppress(ModelError):
                found |= wanted & _pinnable_names(read_model(path))
        self.resolver.optional_pins = frozenset(found)


def label(model: Model) -> str:
    return str(model.path) if model.path else "<model>"


def user_feeds(model: Model, settings: Settings) -> Feeds | None:
    from onnxlint.runtime.inputs import load_feeds

    return None if settings.inputs is None else load_feeds(settings.inputs, model.proto.graph)


def _pinnable_names(model: Model) -> set[str]:
    from onnxlint.model.dims import input_dims, pinned_dims

    dims = input_dims(model.proto.graph)
    by_axis = {f"{name}[{axis}]" for dim in dims for name, axis in dim.axes}
    names = {dim.name for dim in dims} | set(pinned_dims(model.proto.graph))
    return names | by_axis | {info.name for info in model.proto.graph.input}
