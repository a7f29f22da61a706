"""Answer requests on standard input until it closes."""

from __future__ import annotations

import faulthandler
import importlib
import os
import sys
import types
from pathlib import Path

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
        try:
            for reply in jobs.JOBS[request.pop("job")](**request):
                messages.send(replies, reply)
            messages.send(replies, {"done": True})
        except Exception as error:
            messages.send(replies, {"done": True, "error": str(error) or type(error).__name__})
        faulthandler.cancel_dump_traceback_later()


if __name__ == "__main__":
    main()
