"""A program other than Python in which a provider's sessions run, such as a browser."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

from onnxlint.runtime.worker import Answer

if TYPE_CHECKING:
    from onnxlint.model.model import Model


class Host(ABC):
    """It is started when first asked, and serves one job."""

    @abstractmethod
    def why_unavailable(self, model: "Model | None") -> str | None:
        """What this machine lacks to run any model there, or this one."""

    @abstractmethod
    def ask(self, job: str, timeout: float, **arguments: Any) -> Answer:
        """The jobs `session` and `timing`, with the arguments and results of `runtime.child.jobs`."""

    @abstractmethod
    def close(self) -> None: ...
