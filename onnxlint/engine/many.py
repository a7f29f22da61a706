"""`check` of many files: from the cache, in this process or on an executor, against a baseline.

The engine proper is imported only once a file needs it.
"""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from onnxlint.config.files import ConfigFile, find_config
from onnxlint.config.options import Options, flags_to_repeat, notifier
from onnxlint.engine.batch import check_batch, checking
from onnxlint.errors import ModelError, UsageError
from onnxlint.reports import CheckReport, Unreadable
from onnxlint.store.baseline import Baseline
from onnxlint.store.cache import Cache, Checked

if TYPE_CHECKING:
    from concurrent.futures import Executor

_CALLBACKS = ("notify", "progress")


def check_files(
    paths: Sequence[Path],
    options: Options,
    *,
    probe: bool = False,
    save_as: Path | None = None,
    executor: Executor | None = None,
    batch_size: int = 1,
) -> Iterator[CheckReport | Unreadable]:
    """In the order of `paths`, each as soon as it is known."""
    config, notify, started = find_config(options.get("config", True)), notifier(options), time.time()
    plain = cast(Options, {name: value for name, value in options.items() if name not in _CALLBACKS})
    # With several models, whether a dim is a mistake depends on the others.
    shares_pins = len(paths) > 1 and bool(
        options.get("dims") or options.get("shapes") or options.get("values")
    )
    is_cached = options.get("cache", True) and not (probe or save_as or shares_pins or "inputs" in options)
    cache = Cache({**plain, "file": config and (config.path, config.table)}) if is_cached else None
    keys = {path: key for path in paths if cache and (key := cache.key(path))}
    known = {path: found for path, key in keys.items() if cache and (found := cache.load(key))}
    missing, among = [path for path in paths if path not in known], paths if shares_pins else ()
    if executor is None:
        results = checking(missing, options, among, probe, save_as)
    else:
        plain["config"] = config.path if config else False
        batches = (missing[at : at + batch_size] for at in range(0, len(missing), batch_size))
        futures = [executor.submit(check_batch, batch, plain, among, probe, save_as) for batch in batches]
        results = (result for future in futures for result in future.result())
    try:
        if not paths:
            list(results)  # bad settings are an error even so
        for path in paths:
            result = known.get(path) or next(results)
            if isinstance(result, Checked):
                for notice in result.notices:
                    notify(notice)
                if cache and path in keys:
                    cache.store(keys[path], path, result, started)
                # An executor is told the settings file, which the user may not have named.
                yield replace(result.report, flags=flags_to_repeat(options))
            else:
                yield result
    finally:
        results.close()


def baseline_for(options: Options, *, may_be_new: bool = False) -> Baseline | None:
    config: ConfigFile | None = find_config(options.get("config", True))
    configured: Any = config.table.get("baseline") if config else None
    path = options.get("baseline") or (
        config and isinstance(configured, str) and config.path.parent / configured
    )
    if may_be_new and not path:
        raise UsageError(
            "--update-baseline needs a file: give --baseline FILE, or set `baseline` in the settings"
        )
    return Baseline(Path(path), may_be_new=may_be_new) if path else None


def against(
    baseline: Baseline | None, reports: Iterable[CheckReport | Unreadable]
) -> Iterator[CheckReport | Unreadable]:
    for report in reports:
        if baseline and isinstance(report, CheckReport):
            yield baseline.applied_to(report, partial(_names_in, Path(report.path)))
        else:
            yield report


def _names_in(path: Path) -> set[str]:
    """Of a model's nodes and tensors; none for a Python file."""
    from onnxlint.model.graph import index_model
    from onnxlint.model.read import read_model

    try:
        graph = index_model(read_model(path))
    except ModelError:
        return set()
    names = {node.name for node in graph.walk()}
    return names.union(*(scope.values for scope in graph.scopes()))
