"""The tables that scripts/generate_operator_tables.py takes from ONNX Runtime's wheels."""

import json
from functools import cache
from importlib import resources
from typing import Any


@cache
def rows_by_op(table: str) -> dict[tuple[str, str], list[list[Any]]]:
    """For each (domain, op), rows that start with the first and last minor release that has them."""
    grouped: dict[tuple[str, str], list[list[Any]]] = {}
    text = (resources.files(__package__) / "data" / f"{table}.json").read_text(encoding="utf-8")
    for first, last, domain, op, *rest in json.loads(text):
        grouped.setdefault((domain, op), []).append([first, last, *rest])
    return grouped
