"""What the worker can do. Each job yields its results as it gets them, so a crash keeps the earlier ones."""

from __future__ import annotations

import runpy
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from . import plugins
from .health import installation, self_test
from .placement import placed, why_not_started
from .stages import run_stage

LEVELS = {
    "disable": "ORT_DISABLE_ALL",
    "basic": "ORT_ENABLE_BASIC",
    "extended": "ORT_ENABLE_EXTENDED",
    "all": "ORT_ENABLE_ALL",
}
_FEWEST_TIMED_RUNS, _MOST_TIMED_RUNS = 3, 200
_SECONDS_TO_TIME = 1.0


def describe() -> Iterator[dict[str, Any]]:
    import onnxruntime as ort

    yield {"version": ort.__version__, "providers": ort.get_available_providers()}


_created_ahead: list[tuple[dict[str, Any], tuple[Any, dict[str, Any]]]] = []
"""At most one session with its settings, until it has run."""


def create_ahead(**settings: Any) -> Iterator[dict[str, Any]]:
    _created_ahead.clear()
    _created_ahead.append((settings, _create(**settings)))
    yield {}


def session(feeds: list[dict[str, Any]], enough: int | None, **settings: Any) -> Iterator[dict[str, Any]]:
    """With `enough`, inputs that fail are passed over until that many have run."""
    if _created_ahead and _created_ahead[0][0] == settings:
        created, where = _created_ahead[0][1]
        if feeds:
            _created_ahead.clear()
    else:
        created, where = _create(**settings, will_run=bool(feeds))
    names = [output.name for output in created.get_outputs()]
    yield {"providers": created.get_providers(), **where}
    yield from _runs(lambda feed: dict(zip(names, created.run(None, feed))), feeds, enough)


def timing(feed: dict[str, Any], **settings: Any) -> Iterator[dict[str, Any]]:
    created, _ = _create(**settings)
    created.run(None, feed)  # the first run compiles and allocates
    times: list[float] = []
    while len(times) < _FEWEST_TIMED_RUNS or (
        sum(times) < _SECONDS_TO_TIME and len(times) < _MOST_TIMED_RUNS
    ):
        start = time.perf_counter()
        created.run(None, feed)
        times.append(time.perf_counter() - start)
    yield {"seconds": statistics.median(times)}


def _create(
    model: str | bytes,
    providers: list[tuple[str, dict[str, str]]],
    level: str,
    disabled_optimizers: list[str],
    libraries: list[str],
    config: dict[str, str],
    save_as: str | None,
    placement: bool,
    placement_from_log: bool = False,
    plugin: dict[str, Any] | None = None,
    threads: int = 0,
    will_run: bool = True,
) -> tuple[Any, dict[str, Any]]:
    """A session, and where its nodes were placed."""
    import onnxruntime as ort

    ort.set_default_logger_severity(4)
    options = ort.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = threads
    options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, LEVELS[level])
    if save_as:
        options.optimized_model_filepath = save_as
        # Only a run needs these. Reuse is quadratic in the dynamic tensors, the pattern in the weights.
        options.enable_mem_reuse = options.enable_mem_pattern = will_run
    for key, value in config.items():
        options.add_session_config_entry(key, value)
    for library in libraries:
        options.register_custom_ops_library(library)
    chosen = {"providers": [name for name, _ in providers], "provider_options": [own for _, own in providers]}
    if plugin and plugins.add_to(ort, options, *providers[0], plugin):
        chosen = {}
    create = partial(
        ort.InferenceSession,
        model,
        options,
        **chosen,
        disabled_optimizers=set(disabled_optimizers),
        enable_fallback=False,
    )
    created, where = placed(ort, options, create, placement_from_log) if placement else (create(), {})
    created.disable_fallback()
    if providers[0][0] not in created.get_providers():
        where["why"] = why_not_started(ort, create)
    return created, where


def _runs(
    run: Callable[[dict[str, Any]], dict[str, Any]], feeds: list[dict[str, Any]], enough: int | None
) -> Iterator[dict[str, Any]]:
    # Only the text is kept: an exception would keep the session alive, and its files open.
    ran, errors = 0, []
    for number, feed in enumerate(feeds):
        try:
            outputs = run(feed)
        except Exception as error:
            if enough is None:
                raise
            errors.append(str(error) or type(error).__name__)
            yield {"feed": number, "refused": errors[-1]}
            continue
        yield {"feed": number, "outputs": outputs}
        ran += 1
        if ran == enough:
            return
    if errors and not ran:
        raise RuntimeError(errors[0])


def reference(model: str, feeds: list[dict[str, Any]], enough: int | None) -> Iterator[dict[str, Any]]:
    from . import standard  # imports onnx, which only onnxlint's own environment has

    evaluator = standard.evaluator(model)
    yield {"providers": []}
    yield from _runs(lambda feed: dict(zip(evaluator.output_names, evaluator.run(None, feed))), feeds, enough)


def simplify(source: str, destination: str, skipped: list[str]) -> Iterator[dict[str, Any]]:
    import onnx
    import onnxsim

    simplified, _ = onnxsim.simplify(onnx.load(source), check_n=0, skipped_optimizers=skipped)
    onnx.save(simplified, destination)
    yield {}


def call(path: str, function: str, arguments: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield {"value": runpy.run_path(path)[function](**arguments)}


def operators() -> Iterator[dict[str, Any]]:
    """The build's kernels and schemas, from which the tables in `ort` are generated."""
    from onnxruntime.capi import _pybind_state as state

    kernels = [
        [k.provider, k.domain, k.op_name, *k.version_range, k.type_constraints]
        for k in state.get_all_opkernel_def()
    ]
    yield {"kernels": kernels, "schemas": [_described(schema) for schema in state.get_all_operator_schema()]}


def _described(schema: Any) -> dict[str, Any]:
    def formals(parameters: list[Any]) -> list[list[Any]]:
        return [[p.name, p.typeStr, p.option.name.lower(), p.isHomogeneous] for p in parameters]

    attributes = sorted(schema.attributes.items())
    return {
        "domain": schema.domain,
        "op": schema.name,
        "since": schema.since_version,
        "inputs": formals(schema.inputs),
        "outputs": formals(schema.outputs),
        "attributes": {name: [attribute.type.name, attribute.required] for name, attribute in attributes},
        "types": {c.type_param_str: sorted(c.allowed_type_strs) for c in schema.type_constraints},
    }


JOBS: dict[str, Callable[..., Iterator[dict[str, Any]]]] = {
    "call": call,
    "can_register": plugins.can_register,
    "create_ahead": create_ahead,
    "describe": describe,
    "installation": installation,
    "operators": operators,
    "reference": reference,
    "run_stage": run_stage,
    "self_test": self_test,
    "session": session,
    "simplify": simplify,
    "timing": timing,
}
