"""The built-in rules are all listed."""

import importlib
import pkgutil
import subprocess
import sys
from pathlib import Path

from onnxlint import rules
from onnxlint.rules.builtin import RULES
from onnxlint.rules.kernels import faults


def test_no_rule_file_is_left_out():
    names = [module.name for module in pkgutil.walk_packages(rules.__path__, "onnxlint.rules.")]
    modules = [importlib.import_module(name) for name in names]
    left_out = [module.__name__ for module in modules if hasattr(module, "RULE") and module.RULE not in RULES]
    assert not left_out, "add these to onnxlint/rules/builtin.py"


def test_codes_and_names_are_unique():
    assert len({rule.code for rule in RULES}) == len(RULES)
    assert len({rule.name for rule in RULES}) == len(RULES)


def test_no_file_of_kernel_faults_is_left_out():
    """In a process of its own, since any import of such a file adds its entries to the table."""
    program = f"import sys, {faults.__name__}; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    files = {f"{faults.__name__}.{path.stem}" for path in Path(faults.__file__).parent.glob("[a-z]*.py")}
    assert files
    assert not files - set(done.stdout.split()), "import these in onnxlint/rules/kernels/faults/__init__.py"
