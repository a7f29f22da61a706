"""`check` is held against what real releases do, in both directions."""

import os
import random
import re
from collections import Counter

import graph_generator
import hazard_cases
import optimizer_cases
import pytest
from observing import findings, observe
from support import sample
from twin_cases import with_twins

from onnxlint.engine.fix import FixRequest, fix_model
from onnxlint.engine.job import Job
from onnxlint.facts import Facts
from onnxlint.model.model import Model
from onnxlint.runtime.inputs import NoInputs, candidate_feeds
from onnxlint.runtime.session import run_session

RELEASES = os.environ.get("ONNXLINT_TEST_RELEASES", "1.18 1.23 1.32").split()
SEEDS = int(os.environ.get("ONNXLINT_TEST_SEEDS", "80"))
# These run, and their outputs are wrong; the catalogue and kernel_cases.py compare the values.
SILENTLY_WRONG = re.compile(r"stale batch, measured later|pad reflect 4|\w+Pool .*SAME_UPPER.*dilations")


@pytest.fixture(
    scope="module", params=[*(pytest.param(r, marks=pytest.mark.slow) for r in RELEASES[:-1]), RELEASES[-1]]
)
def job(request):
    with Job({"ort": request.param, "config": False}) as shared:
        yield shared


def target_of(job):
    return job.resolver.settings(None).targets[0]


def session(job, proto):
    try:
        feeds = candidate_feeds(Facts(Model(proto)))[:1]
    except NoInputs:
        feeds = []
    return run_session(job.runtimes, Model(proto), target_of(job), feeds)


def families(module):
    return pytest.mark.parametrize("family", module.FAMILIES, ids=lambda family: family.__name__)


@families(optimizer_cases)
def test_optimizer_bugs_are_reported_exactly_where_they_happen_and_the_workaround_cures_them(job, family):
    target, wrong = target_of(job), []
    for name, proto, feeds in sample(family(), 70):
        found, seen = findings(job, proto, target), observe(job.runtimes, proto, feeds, target)
        if (seen == "ok") == bool(found):
            wrong.append((name, seen, [each.rule.code for each in found]))
        elif names := [n for each in found for n in re.findall(r'"(\w+)"', each.problem.advice or "")]:
            cured = target.without(names)
            left = findings(job, proto, cured)  # such as a missing kernel, which is another cause
            is_gone = not any(each.problem.needs_optimizer for each in left)
            if not is_gone or (observe(job.runtimes, proto, feeds, cured) == "ok") == bool(left):
                wrong.append((name, "not cured by", names))
    assert wrong == []


@pytest.mark.slow
def test_optimizer_bugs_come_and_go_with_the_merging_of_equal_nodes(job):
    target, wrong, verdicts = target_of(job), set(), Counter()
    cases = sample((case for family in optimizer_cases.FAMILIES for case in family()), 40)
    for name, proto, feeds in (case for case in cases if findings(job, case[1], target)):
        for twin, twinned in with_twins(proto):
            found, seen = findings(job, twinned, target), observe(job.runtimes, twinned, feeds, target)
            verdicts[seen == "ok"] += 1
            if seen != "always" and (seen == "ok") == bool(found):
                wrong.add((name, twin, seen))
            elif found and seen != "always" and twin.endswith("read"):
                report = fix_model(job, Model(twinned), FixRequest(unsafe=True))
                wrong |= {(name, twin, report.failure)} if not (report.ok and report.verified) else set()
    assert wrong == set()
    assert min(verdicts[True], verdicts[False]) > 2


def test_without_the_merging_of_equal_nodes_a_twin_changes_nothing(job):
    _, proto, feeds = next(case for case in optimizer_cases.relu_and_clip() if case[0].endswith("identity"))
    twinned, target = next(with_twins(proto))[1], target_of(job)
    unmerged = target.without(["CommonSubexpressionElimination"])
    assert (observe(job.runtimes, twinned, feeds, target), findings(job, twinned, target)) == ("ok", [])
    assert observe(job.runtimes, twinned, feeds, unmerged) == "load"
    assert [each.rule.code for each in findings(job, twinned, unmerged)] == ["OPT001"]


@families(hazard_cases)
def test_broken_models_are_reported_and_those_that_run_are_not(job, family):
    results = {
        name: (session(job, proto).ok, findings(job, proto, target_of(job))) for name, proto in family()
    }
    misjudged = [name for name, (runs, found) in results.items() if runs == bool(found)]
    assert [name for name in misjudged if not SILENTLY_WRONG.match(name)] == []


@pytest.mark.parametrize("module", [optimizer_cases, hazard_cases], ids=["optimizer", "hazards"])
@pytest.mark.slow
def test_every_offered_repair_is_verified(job, module):
    cases = [case for family in module.FAMILIES for case in family() if not case[0].startswith("cast int")]
    reports = {}
    for name, proto, *_ in sample(cases, 70):
        found = findings(job, proto, target_of(job))
        if found and all(each.problem.repair and each.problem.repair.apply for each in found):
            reports[name] = fix_model(job, Model(proto), FixRequest(unsafe=True))
    assert len(reports) > 5
    assert {
        name: report.failure for name, report in reports.items() if not (report.ok and report.verified)
    } == {}


@pytest.mark.slow
def test_generated_graphs_fail_to_load_exactly_when_check_says_so(job):
    missed, false, broken = [], [], 0
    for seed in range(SEEDS):
        chance = random.Random(seed)
        proto = graph_generator.valid_graph(chance)
        for how in (None, chance.choice(graph_generator.BREAKS)):
            if how:
                how(proto, chance)
            result = session(job, proto)
            errors = [each for each in findings(job, proto, target_of(job)) if each.severity == "error"]
            broken += not result.loaded
            if not result.loaded and not errors:
                missed.append((seed, how, result.message))
            if result.ok and errors:
                false.append((seed, how, errors[0].problem.message))
    assert (missed, false) == ([], [])
    assert SEEDS / 2 < broken < SEEDS * 1.5
