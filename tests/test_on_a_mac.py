"""With the real CoreML provider: prediction against observation, and the failures that users report."""

import onnxruntime
import pytest
from generate_catalogue import flags_of
from support import ROOT, onnxlint_cli
from test_placement import CASES

from onnxlint.engine.job import Job
from onnxlint.facts import Facts
from onnxlint.findings import Evidence
from onnxlint.model.model import Model
from onnxlint.providers.observed import best_plan
from onnxlint.providers.support import support_of
from onnxlint.registry import all_rules

pytestmark = pytest.mark.skipif(
    "CoreMLExecutionProvider" not in onnxruntime.get_available_providers(),
    reason="needs the CoreML provider, on a Mac",
)
REPORTED = [
    path
    for rule in all_rules()
    if rule.evidence is Evidence.REPORTED
    for path in sorted(ROOT.glob(f"rules/{rule.code}/fail_*"))
]


@pytest.mark.parametrize("model_format", ["NeuralNetwork", "MLProgram"])
def test_the_prediction_is_what_the_provider_does(model_format):
    wrong = []
    with Job({"ep": "coreml", "ep_options": {"ModelFormat": model_format}, "config": False}) as job:
        [target] = job.resolver.settings(None).targets
        for name, (_, model, *_) in CASES.items():
            plans = [
                plan(job.runtimes, Facts(Model(model)), target)
                for plan in (support_of(target).plan, best_plan)
            ]
            assert plans[1].evidence is Evidence.OBSERVED
            predicted, observed = (
                (plan.outcome, sorted(node.name for node in plan.refusals)) for plan in plans
            )
            if predicted != observed:
                wrong.append((name, predicted, observed))
    assert wrong == []


@pytest.mark.parametrize("example", REPORTED, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_reported_case_runs_once_repaired(example, record_property):
    """Whether the original really fails goes into the JUnit report: a small model need not."""
    flags = [*flags_of(example), "--format", "json"]
    before = onnxlint_cli("probe", example, *flags)
    if before.code == 2:
        pytest.skip(before.err)
    record_property("original", [cell["detail"] for cell in before.files[0]["cells"]])
    [fixed] = onnxlint_cli("fix", example, "-o", "out.onnx", *flags).files
    assert fixed["failure"] is None
