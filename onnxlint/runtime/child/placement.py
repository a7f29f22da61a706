"""Read from a session where its nodes were placed."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Callable
from typing import Any

_CPU = "CPUExecutionProvider"


def placed(ort: Any, options: Any, create: Callable[[], Any], from_log: bool) -> tuple[Any, dict[str, Any]]:
    """The session, the name and op of each node on the CPU, and whether any node is elsewhere."""
    if hasattr(ort.InferenceSession, "get_provider_graph_assignment_info") and not from_log:
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        session = create()
        parts = session.get_provider_graph_assignment_info()
        on_cpu = [
            (node.name, node.op_type) for part in parts if part.ep_name == _CPU for node in part.get_nodes()
        ]
        return session, {"on_cpu": on_cpu, "uses_provider": any(part.ep_name != _CPU for part in parts)}
    options.log_severity_level = 0
    session, log = _logged(create)
    return session, placement_in(log)


def why_not_started(ort: Any, create: Callable[[], Any]) -> str:
    """A session whose provider fails to start goes on without it. Only the global log has the cause."""
    ort.set_default_logger_severity(2)
    try:
        log = re.sub(r"\x1b\[[\d;]*m", "", _logged(create)[1])
    finally:
        ort.set_default_logger_severity(4)
    found = re.search(r"\[[EW]:onnxruntime:[^\]]*\] (.*)", log)
    return found[1].rpartition(" : FAIL : ")[2].strip() if found else ""


def _logged(create: Callable[[], Any]) -> tuple[Any, str]:
    with tempfile.TemporaryFile() as log:
        saved = os.dup(2)
        os.dup2(log.fileno(), 2)
        try:
            session = create()
        finally:
            os.dup2(saved, 2)
            os.close(saved)
        log.seek(0)
        return session, log.read().replace(b"\0", b"").decode(errors="replace")


def placement_in(text: str) -> dict[str, Any]:
    """From a verbose log."""
    on_cpu, provider = [], ""
    for line in text.splitlines():
        if heading := re.search(r"(All nodes|Node\(s\)) placed on \[(\w+)\]", line):
            provider = heading[2]
            if heading[1] == "All nodes":
                return {"on_cpu": [], "uses_provider": provider != _CPU}
        elif provider == _CPU and (
            node := re.search(r"VerifyEachNodeIsAssignedToAnEp\] +(\w+) \((.*)\)", line)
        ):
            on_cpu.append((node[2], node[1]))
    return {"on_cpu": on_cpu, "uses_provider": True if provider else None}
