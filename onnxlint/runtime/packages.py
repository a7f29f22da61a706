"""A package that brings a provider which runs on an ordinary machine."""

from typing import NamedTuple

from onnxlint.errors import SetupError
from onnxlint.releases import Release


class Package(NamedTuple):
    name: str
    version: str | None
    """For a plugin, the one that the rules were checked against; None for a whole build of ONNX Runtime."""
    oldest: Release
    newest: Release | None = None

    def is_installed(self) -> bool:
        from importlib import metadata  # slow to import, and a cached check does not need it

        try:
            return bool(metadata.version(self.name))
        except metadata.PackageNotFoundError:
            return False

    def default_release(self, installed: Release | None) -> Release | None:
        """The installed release, unless the provider has no build of it."""
        if self.newest is None or self.is_installed():
            return installed
        if installed is None or installed.minor >= self.newest.minor:
            return self.newest
        return installed

    def requirements(self, release: Release) -> list[str]:
        if release < self.oldest or (self.newest and release.minor > self.newest.minor):
            known = f"{self.oldest} to {self.newest}" if self.newest else f"{self.oldest} and later"
            raise SetupError(
                f"{self.name} is for ONNX Runtime {known}; choose one with --ort, or use --python"
            )
        if self.version is None:
            return [f"{self.name}==1.{release.minor}.*"]
        return [f"{self.name}=={self.version}", f"onnxruntime=={release}"]
