"""What the CoreML provider's decisions depend on, and the limits of our model of it."""

from dataclasses import dataclass

from onnxlint.providers.coreml.options import in_force
from onnxlint.releases import NEWEST, Release
from onnxlint.target import Target

OLDEST_MODELLED = 16
ML_PROGRAM_SINCE = 18
# These releases compile that code only if the SDK is one for macOS and for iOS at once, which none is.
FAULTY_GUARD = (22, 23)
GUARD_FIXED_IN = Release(24, 1)


@dataclass(frozen=True)
class Setup:
    minor: int
    ml_program: bool
    static_only: bool
    on_subgraphs: bool
    has_faulty_guard: bool = False
    """Whether the build lacks the code that lets MLProgram take float16 and int64."""

    @classmethod
    def of(cls, target: Target) -> "Setup":
        minor = max(target.release.minor, OLDEST_MODELLED)
        options = in_force(target)
        return cls(
            minor,
            ml_program=options.get("ModelFormat") == "MLProgram" and minor >= ML_PROGRAM_SINCE,
            static_only=options.get("RequireStaticInputShapes") == "1",
            on_subgraphs=options.get("EnableOnSubgraphs") == "1",
            has_faulty_guard=minor in FAULTY_GUARD,
        )

    @property
    def format(self) -> str:
        return "MLProgram" if self.ml_program else "NeuralNetwork"


def caveats(target: Target) -> list[str]:
    minor, found = target.release.minor, []
    if not OLDEST_MODELLED <= minor <= NEWEST.minor:
        nearest = OLDEST_MODELLED if minor < OLDEST_MODELLED else NEWEST.minor
        found.append(
            f"the CoreML tables cover ONNX Runtime 1.{OLDEST_MODELLED} to 1.{NEWEST.minor}; "
            f"{target.release} is predicted as if it were 1.{nearest}"
        )
    if in_force(target).get("ModelFormat") == "MLProgram" and minor < ML_PROGRAM_SINCE:
        found.append(f"ONNX Runtime {target.release} has no MLProgram format; predicted as NeuralNetwork")
    return found
