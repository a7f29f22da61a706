from collections.abc import Iterator

from onnxlint.findings import COMPUTE_LEFT, PARTITIONS, Extent, Severity
from onnxlint.providers.observed import best_plan
from onnxlint.providers.plan import Budget
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.text import plural

EXPLANATION = explain(
    finds="""
    The plan for a provider is outside the budget in the settings: `max-partitions` or `min-compute-share`.

    It applies to the providers whose placement is predicted, and with `--probe` to any that is available.
    """,
    why="""
    A budget keeps a new export from quietly falling apart into many partitions.
    """,
    fix_safety="""
    This rule has no fixer of its own. `onnxlint partitions` ranks the causes, and `onnxlint fix` removes what
    it can under the rules that name them. Otherwise change the model or the budget.
    """,
)


def check(subject: Subject) -> Iterator[Problem]:
    target, budget = subject.target, subject.budget
    if target.provider.is_cpu or budget == Budget():
        return
    title, advice = (
        target.provider.title,
        "`onnxlint partitions` ranks the causes, and `onnxlint fix` removes what it can",
    )
    if subject.probe and subject.probed_target == target:
        plan = best_plan(subject.runtimes, subject.facts, target)
        if plan.failures and not target.provider.is_predicted:
            message = f"the budget was not checked for {title}, as no session can be created"
            yield Problem(message, severity=Severity.INFO)
            return
    elif target.provider.is_predicted:
        plan = subject.plan
    else:
        yield Problem(f"the budget was not checked for {title}; that needs --probe", severity=Severity.INFO)
        return
    placement = plan.placement
    if budget.max_partitions is not None and placement.partitions > budget.max_partitions:
        message = (
            f"{title} gets {plural(placement.partitions, 'partition')}, and max-partitions is "
            f"{budget.max_partitions}"
        )
        extent = Extent(PARTITIONS, placement.partitions)
        yield Problem(message, advice=advice, evidence=plan.evidence, extent=extent)
    if budget.min_compute_share is not None and placement.compute_share < budget.min_compute_share:
        message = (
            f"{title} gets {placement.compute_share:.1%} of the compute, and "
            f"min-compute-share is {budget.min_compute_share:.1%}"
        )
        extent = Extent(COMPUTE_LEFT, round(100 - round(100 * placement.compute_share, 1), 1))
        yield Problem(message, advice=advice, evidence=plan.evidence, extent=extent)


RULE = Rule("EP007", "budget-exceeded", Severity.ERROR, EXPLANATION, check, vagueness=5)
