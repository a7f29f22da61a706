"""Errors that mean the job could not be done. The command line prints them and exits with 2."""


class OnnxlintError(Exception):
    """Base class; the message names the cause and needs no traceback."""


class UsageError(OnnxlintError):
    """A flag or argument is wrong."""


class ConfigError(OnnxlintError):
    """A settings file is wrong."""


class ModelError(OnnxlintError):
    """A file cannot be read or written as a model, or as Python source."""


class SetupError(OnnxlintError):
    """The ONNX Runtime release that the job needs cannot be installed or started."""


class PluginError(SetupError):
    """A third-party rule, fixer or provider is invalid, or has raised an exception."""


def refused_by_system(error: OSError) -> SetupError:
    """For what no caller expects, such as a full disk under the temporary folder."""
    path = f": {error.filename}" if error.filename else ""
    return SetupError(f"the system refused: {error.strerror or error}{path}")
