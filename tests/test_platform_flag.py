"""`--platform` is part of the target, and reports say where the sessions really ran."""

from pathlib import Path

import pytest
from support import onnxlint_cli, parse, save

import onnxlint
from onnxlint.platforms import this_platform

HERE = this_platform()
ELSEWHERE = "linux-arm64" if HERE != "linux-arm64" else "linux-x86_64"
RELU = parse("g (float[2] x) => (float[2] y) { y = Relu(x) }")
MIXED = parse("g (int32[2] a, int64[2] b) => (int64[2] y) { y = Min(a, b) }")


def targets(**options):
    return onnxlint.check(RELU, static=True, select="TYP", **options).targets


def test_the_default_is_where_the_provider_lives():
    coreml = HERE if HERE.startswith("macos") else "macos-arm64"
    directml = HERE if HERE.startswith("windows") else "windows-x86_64"
    assert [target.platform for target in targets(ep="cpu,coreml,dml")] == [HERE, coreml, directml]


def test_the_flag_overrides_the_settings():
    Path("onnxlint.toml").write_text('[[targets]]\nplatform = "windows-arm64"\n')
    assert [target.platform for target in targets()] == ["windows-arm64"]
    assert [t.platform for t in targets(platform=["linux-arm64", "macos-arm64"])] == [
        "linux-arm64",
        "macos-arm64",
    ]


def test_an_unknown_platform_is_refused_with_the_choices():
    with pytest.raises(onnxlint.UsageError, match=r"linux-x86_64, .* or windows-arm64, not 'arm'"):
        targets(platform="arm")


def test_only_releases_with_a_wheel_are_meant_unless_one_is_asked_for():
    assert [t.release.minor for t in targets(platform="macos-x86_64", ort=">=1.22")] == [22, 23]
    assert targets(platform="macos-x86_64")[0].release.minor <= 23
    notices = []
    assert targets(platform="macos-x86_64", ort="1.30", notify=notices.append)[0].release.minor == 30
    assert notices == ["ONNX Runtime 1.30.0 has no wheel for macos-x86_64"]


def test_check_says_that_a_session_stood_in_also_from_the_cache():
    for _ in range(2):
        done = onnxlint_cli("check", save(RELU), "--platform", ELSEWHERE)
        assert f"(CPU on {ELSEWHERE}, ONNX Runtime" in done.out
        assert f"ran on the CPU of {HERE} (standing in for {ELSEWHERE})" in done.out
    assert "standing in" not in onnxlint_cli("check", "model.onnx", "--platform", HERE).out
    assert "standing in" not in onnxlint_cli("check", "model.onnx", "--platform", ELSEWHERE, "--static").out


def test_the_suggested_command_keeps_the_platform():
    assert (
        f"fix model.onnx --platform {ELSEWHERE}"
        in onnxlint_cli("check", save(MIXED), "--platform", ELSEWHERE).out
    )


def test_fix_and_probe_claim_only_this_platform():
    stand_in = f"the sessions ran on {HERE}, standing in for {ELSEWHERE}"
    fixed = onnxlint.fix(MIXED, platform=ELSEWHERE)
    assert fixed.verified
    assert ({trial.target.platform for trial in fixed.trials}, fixed.notes) == ({HERE}, (stand_in,))
    notices = []
    probed = onnxlint.probe(RELU, platform=ELSEWHERE, notify=notices.append)
    assert ({cell.target.platform for cell in probed.cells}, notices) == ({HERE}, [stand_in])
