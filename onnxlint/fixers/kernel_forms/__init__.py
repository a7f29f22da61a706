"""Forms that compute a node by the standard and keep it away from its own CPU kernel, or from one path of it.

Each file of this folder adds some with `offers.form` or `offers.offer`. A form asks only whether it is right
for the node, and not whether the node needs it.
"""

import importlib
import pkgutil
from collections.abc import Iterator

from onnxlint.facts import Facts
from onnxlint.fixers import Repair
from onnxlint.fixers.kernel_forms.offers import OFFERS
from onnxlint.model.graph import Node

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")


def repairs_for(facts: Facts, node: Node) -> Iterator[Repair]:
    """Every form that applies to the node, whether or not a rule has anything against it."""
    for offer in OFFERS.get((node.domain, node.op_type), ()):
        if repair := offer(facts, node):
            yield repair
