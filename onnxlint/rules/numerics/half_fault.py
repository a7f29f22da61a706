from collections.abc import Iterator

from onnxlint.findings import Safety, Severity
from onnxlint.fixers import Repair, set_precision
from onnxlint.precision.faults import Fault
from onnxlint.precision.trial import HalfTrial
from onnxlint.providers.support import support_of
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.numerics import half_epsilon, half_overflow
from onnxlint.target import Target

EXPLANATION = explain(
    finds="""
    A tensor overflows, underflows or loses the digits that matter in float16, and that spoils the outputs.

    The model is run on the CPU with every float16 tensor really rounded, and again with none. The finding
    names the first tensor with whose rounding an output is off by more than 3%. On your own inputs it is an
    error. On made-up ones it is a warning, and only if the tensor is as unfit on far smaller and far larger
    inputs. It is also a warning where the provider chooses float16 for a float32 model.
    """,
    why="""
    ONNX Runtime's CPU provider computes most float16 ops in float32. So the model is right there, and gives
    NaN or wrong values on a GPU.
    """,
    fix_safety="""
    With `--unsafe-fixes`, `fix` computes the fewest nodes around the tensor in float32, or a product on
    smaller numbers. For CoreML's NeuralNetwork format it keeps those nodes on the CPU. That is unsafe, since
    it goes by the values that the inputs give. QNN has no repair, as it computes float32 in float16 too.
    """,
)


def check(subject: Subject) -> Iterator[Problem]:
    if isinstance(subject.half_trial, HalfTrial):
        yield from problems(subject, subject.half_trial)


def problems(subject: Subject, trial: HalfTrial) -> Iterator[Problem]:
    fault, arithmetic = trial.fault, trial.runs.arithmetic
    if fault is None or not trial.is_certain or _is_about_a_constant(subject, fault):
        return
    advice, repair, because = arithmetic.advice, None, fault.why
    if arithmetic.lowers_float32:
        because += f"; {subject.target.provider_title} may compute a float32 model in float16"
    if subject.samples is None:
        because += "; that holds for any plausible input"
    if fault.value.is_output and fault.value.scope.owner is None and not arithmetic.lowers_float32:
        advice = "the output itself is float16; export it as float32"
    elif can_be_repaired(subject.target):
        where = "on the CPU" if arithmetic.lowers_float32 else "in float32"
        repair = Repair(
            set_precision.FIXER, f"compute the fewest nodes around it {where}", None, safety=Safety.UNSAFE
        )
    is_error = subject.samples is not None and not arithmetic.lowers_float32
    yield Problem(
        f"{fault.what}, so {fault.drift}",
        fault.node,
        fault.value.name,
        because=because,
        advice=advice,
        repair=repair,
        severity=Severity.ERROR if is_error else Severity.WARNING,
    )


def can_be_repaired(target: Target) -> bool:
    arithmetic = target.provider.half_arithmetic(target)
    if arithmetic and arithmetic.lowers_float32:
        return target.provider.is_predicted and support_of(target).refuses_unknown_rank
    return True


def _is_about_a_constant(subject: Subject, fault: Fault) -> bool:
    """Other rules name those from the file alone."""
    names = {value.name for value in (fault.value, *fault.node.inputs[:1]) if value}
    found = (*half_overflow.check(subject), *half_epsilon.check(subject))
    return any(problem.tensor in names for problem in found)


RULE = Rule(
    "NUM004",
    "half-precision-fault",
    Severity.ERROR,
    EXPLANATION,
    check,
    fixers=(set_precision.FIXER,),
    for_providers=lambda provider: provider.computes_in_half,
    vagueness=3,
    effect="wrong",
)
