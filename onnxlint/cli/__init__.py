"""The command line. Nothing is imported here, so that Ctrl-C is handled from the start."""

import sys


def main() -> None:
    try:
        from onnxlint.cli import signals

        with signals.ending_quietly():
            from onnxlint.cli.application import run

            run()
    except KeyboardInterrupt:
        sys.exit(130)


def __getattr__(name: str) -> object:
    if name == "app":
        from onnxlint.cli.application import app

        return app
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
