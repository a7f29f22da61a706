"""Check some files with one set of workers. `check_batch` is what an executor runs."""

import os
from collections.abc import Callable, Generator, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from onnxlint.config.files import find_config
from onnxlint.config.options import Options
from onnxlint.engine.files import is_script
from onnxlint.entry_points import blame_plugin
from onnxlint.errors import OnnxlintError, PluginError, SetupError, refused_by_system
from onnxlint.reports import Unreadable
from onnxlint.store.cache import Checked

T = TypeVar("T")


def guarded(path: Path, work: Callable[[], T]) -> T | Unreadable:
    """One bad file does not stop the others."""
    try:
        return work()
    except OnnxlintError as error:
        return Unreadable(str(path), str(error), type(error))
    except OSError as error:
        return Unreadable(str(path), str(refused_by_system(error)), SetupError)
    except RecursionError:
        return Unreadable(str(path), "its functions and subgraphs are nested too deeply")
    except Exception as error:
        if os.environ.get("ONNXLINT_TRACEBACK"):
            raise
        if blamed := blame_plugin(error):
            return Unreadable(str(path), f"{blamed}; ONNXLINT_TRACEBACK=1 shows more", PluginError)
        cause = f"{type(error).__name__}: {error}"
        return Unreadable(str(path), f"a fault in onnxlint ({cause}); ONNXLINT_TRACEBACK=1 shows where")


def checking(
    paths: Sequence[Path], options: Options, among: Sequence[Path], probe: bool, save_as: Path | None
) -> Generator[Checked | Unreadable, None, None]:
    """`among` are all the files that the dims and shapes in the options are for."""
    from onnxlint.engine.job import Job

    config = find_config(options.get("config", True))
    is_static = options.get("static", config is not None and config.table.get("static"))
    needs_sessions = not is_static and not all(map(is_script, paths))
    with Job(options, needs_sessions=needs_sessions) as job:
        from onnxlint.engine.check import check_file

        job.share_pins_among(path for path in among if not is_script(path))
        for path in paths:
            job.runtimes.progress(str(path))
            yield guarded(path, partial(check_file, job, path, probe=probe, save_as=save_as))


def check_batch(
    paths: Sequence[Path], options: Options, among: Sequence[Path], probe: bool, save_as: Path | None
) -> list[Checked | Unreadable]:
    return list(checking(paths, options, among, probe, save_as))
