"""Where JSEP copies a tensor from the CPU into a buffer that a waiting shader still uses.

JSEP collects shaders and submits them later, and submits a copy from the CPU at once. ONNX Runtime's memory
plan does not know that, and gives the copy the buffer of a tensor whose last reader it takes for finished.
This follows ONNX Runtime's order of nodes and its reuse of buffers, in the main graph.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from onnxlint.model.graph import Node, Value
from onnxlint.providers.host_nodes import ReadsOnHost
from onnxlint.providers.plan import Plan

_SHADERS_PER_BATCH = 16
# ONNX Runtime replaces these by nodes with the channels last, which then count as the latest.
_CHANNELS_LAST = (
    *("Conv", "ConvTranspose", "MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool"),
    *("BatchNormalization", "InstanceNormalization", "GridSample", "DepthToSpace"),
)
_WITHOUT_SHADER = ("Reshape", "Squeeze", "Unsqueeze", "Flatten", "Identity")


class Clash(NamedTuple):
    uploaded: Value
    overwritten: Value


@dataclass(eq=False)
class _Buffer:
    holds: Value
    readers_left: int = 0
    is_reusable: bool = True


class _Run:
    def __init__(self, plan: Plan, on_host: ReadsOnHost) -> None:
        self._view, self._facts = plan.view, plan.view.facts
        self._on_gpu, self._on_host = plan.partition_of.__contains__, on_host
        self._buffers: dict[Value, _Buffer] = {}
        self._free: list[_Buffer] = []
        self._downloaded: set[Value] = set()
        self._waiting: list[_Buffer] = []
        self._shaders = 0

    def clashes(self) -> Iterator[Clash]:
        for step in self._steps():
            if isinstance(step, Value):
                if clash := self._upload(step):
                    yield clash
            elif self._on_gpu(step):
                self._dispatch(step)
            else:
                self._run_on_cpu(step)

    def _read_on_gpu(self, node: Node) -> list[Value]:
        if not self._on_gpu(node):
            return []
        return [value for at, value in enumerate(node.inputs) if value and not self._on_host(node, at)]

    def _is_uploaded(self, value: Value) -> bool:
        """An input that only the GPU reads is copied before the run."""
        if value.producer:
            return not self._on_gpu(value.producer)
        return value.initializer is None and not all(map(self._on_gpu, value.readers))

    def _steps(self) -> Iterator[Node | Value]:
        """Depth first from the ends, and the later node first. Copies count as the latest nodes."""
        written: dict[Node | None, int] = {node: at for at, node in enumerate(self._view.written.nodes)}

        def age(node: Node) -> tuple[bool, int]:
            is_made_anew = self._on_gpu(node) and node.op_type in _CHANNELS_LAST
            return is_made_anew, written.get(self._view.original(node), len(written))

        nodes = sorted(self._facts.graph.nodes, key=age)
        number = {node: at for at, node in enumerate(nodes)}
        ends = [node for node in nodes if not any(value and value.readers for value in node.outputs)]
        stack: list[tuple[Node | Value, bool]] = [(node, False) for node in ends]
        seen: set[Node | Value] = set()
        while stack:
            step, is_ready = stack.pop()
            if is_ready:
                yield step
            elif step not in seen:
                seen.add(step)
                stack.append((step, True))
                stack += [(before, False) for before in self._before(step, number)]

    def _before(self, step: Node | Value, number: Mapping[Node, int]) -> list[Node | Value]:
        copies, read = [], [step]
        if isinstance(step, Node):
            copies = [value for value in self._read_on_gpu(step) if self._is_uploaded(value)]
            read = [value for value in step.reads() if value not in copies]
        makers = {value.producer for value in read if isinstance(value, Value) and value.producer}
        return [*sorted(makers & number.keys(), key=number.__getitem__), *copies]

    def _layout(self, value: Value) -> object:
        """Equal for two tensors that may share a buffer."""
        shape = self._facts.shapes.of(value)
        return value if shape is None else (self._facts.types.dtype(value), tuple(shape))

    def _allocate(self, value: Value) -> _Buffer:
        fitting = [each for each in self._free if self._layout(each.holds) == self._layout(value)]
        buffer = _Buffer(value, is_reusable=not value.is_output)
        if fitting and buffer.is_reusable:
            buffer = fitting[-1]
            self._free.remove(buffer)
        self._bind(value, buffer)
        return buffer

    def _bind(self, value: Value, buffer: _Buffer) -> None:
        self._buffers[value] = buffer
        buffer.readers_left += sum(self._read_on_gpu(node).count(value) for node in set(value.readers))
        is_made_on_gpu = value.producer is not None and self._on_gpu(value.producer)
        if is_made_on_gpu and not all(map(self._on_gpu, value.readers)):
            buffer.readers_left += 1

    def _release(self, value: Value) -> None:
        if buffer := self._buffers.get(value):
            buffer.readers_left -= 1
            if not buffer.readers_left and buffer.is_reusable:
                self._free.append(buffer)

    def _upload(self, value: Value) -> Clash | None:
        buffer = self._allocate(value)
        before, buffer.holds = buffer.holds, value
        return Clash(value, before) if buffer in self._waiting else None

    def _dispatch(self, node: Node) -> None:
        read = self._read_on_gpu(node)
        if node.is_op(*_WITHOUT_SHADER):
            result = node.output()
            if result and read and read[0] in self._buffers:
                self._bind(result, self._buffers[read[0]])
        elif not node.is_op("Shape"):
            for value in filter(None, node.outputs):
                self._allocate(value).holds = value
            self._waiting += [self._buffers[v] for v in (*read, *node.outputs) if v and v in self._buffers]
            self._shaders += 1
        for value in read:
            self._release(value)
        if self._shaders == _SHADERS_PER_BATCH:
            self._submit()

    def _run_on_cpu(self, node: Node) -> None:
        for value in node.reads():
            if value.producer and self._on_gpu(value.producer) and value not in self._downloaded:
                self._downloaded.add(value)
                if not value.producer.is_op("Shape"):
                    self._submit()
                    self._release(value)

    def _submit(self) -> None:
        self._waiting, self._shaders = [], 0


def clashes(plan: Plan, on_host: ReadsOnHost) -> Iterator[Clash]:
    return _Run(plan, on_host).clashes()
