"""Runs in the user's environment, so it imports nothing of onnxlint's. Neither call needs a GPU."""

import importlib
import importlib.util
from pathlib import Path
from typing import Any

_MODULE = "tensorrt_rtx"


def is_installed() -> bool:
    return importlib.util.find_spec(_MODULE) is not None


def ask_parser(path: str) -> dict[str, Any]:
    """The nodes of the main graph that it takes, and its errors, by the nodes' numbers."""
    trt = importlib.import_module(_MODULE)
    logger = trt.Logger(trt.Logger.INTERNAL_ERROR)
    builder = trt.Builder(logger)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger)
    parser.supports_model_v2(Path(path).read_bytes(), path)
    errors = map(parser.get_error, range(parser.num_errors))
    return {
        "version": trt.__version__,
        "taken": [at for part in range(parser.num_subgraphs) for at in parser.get_subgraph_nodes(part)],
        "errors": [(error.node(), error.code().name, error.desc()) for error in errors],
    }
