"""What differs between the wheels of one release."""

from onnxlint.ort import wheels
from onnxlint.releases import NEWEST, OLDEST, Release


def test_intel_macs_have_wheels_up_to_1_23():
    assert wheels.oldest("macos-x86_64") == OLDEST
    assert wheels.newest("macos-x86_64") == Release(23, 2)
    assert not wheels.has_wheel(Release(24, 1), "macos-x86_64")


def test_windows_on_arm_has_wheels_from_1_24_2():
    assert not wheels.has_wheel(Release(24, 1), "windows-arm64")
    assert wheels.has_wheel(Release(24, 2), "windows-arm64")
    assert wheels.oldest("windows-arm64").minor == 24
    assert wheels.newest("windows-arm64") == NEWEST
