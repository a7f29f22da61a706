"""Answer requests on standard input until it closes."""

from __future__ import annotations

import faulthandler
import importlib
import os
import sys
import types
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

READY = b"onnxlint worker ready\n"


def main() -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    # Whatever a library prints must not get into the replies.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    replies.write(READY)
    replies.flush()

    # Import the modules beside this one as a package, so that they shadow nothing of the user's.
    here = Path(__file__).resolve().parent
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != here]
    package = sys.modules["onnxlint_worker"] = types.ModuleType("onnxlint_worker")
    package.__path__ = [str(here)]
    messages = importlib.import_module("onnxlint_worker.messages")
    importlib.import_module("onnxlint_worker.lifetime").end_with(int(sys.argv[1]))
    jobs = importlib.import_module("onnxlint_worker.jobs")

    while request := messages.receive(sys.stdin.buffer):
        # The last resort, if onnxlint is killed while a session holds the interpreter's lock.
        faulthandler.dump_traceback_later(request.pop("timeout") + 10, exit=True)
        ending = _serve(jobs.JOBS[request.pop("job")], request, partial(messages.send, replies))
        messages.send(replies, {"done": True, **ending})
        faulthandler.cancel_dump_traceback_later()


def _serve(job: Callable[..., Any], arguments: dict[str, Any], send: Callable[[Any], None]) -> dict[str, str]:
    """On return nothing refers to the job's session or outputs, so that their files may be replaced."""
    try:
        for reply in job(**arguments):
            send(reply)
    except Exception as error:
        return {"error": str(error) or type(error).__name__}
    return {}


if __name__ == "__main__":
    main()
