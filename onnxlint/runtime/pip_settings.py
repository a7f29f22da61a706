"""Where pip is set to find packages, in the terms of uv, which reads none of pip's settings."""

import configparser
import os
import sys
from pathlib import Path
from typing import NamedTuple

import platformdirs

from onnxlint.errors import SetupError
from onnxlint.text import quote


class Sources(NamedTuple):
    flags: list[str]
    variables: dict[str, str]
    """Addresses go here and not on the command line, where others could read their passwords."""


def sources() -> Sources:
    settings = _read_settings()
    flags = []
    for place in _places(settings.get("find-links", "")):
        flags += ["--find-links", place]
    if settings.get("no-index", "").lower() in ("1", "true", "yes", "on", "y", "t"):
        flags.append("--no-index")
    if settings.get("keyring-provider") == "subprocess":
        flags += ["--keyring-provider", "subprocess"]
    return Sources(flags, _index_variables(settings) | _connection_variables(settings))


def _index_variables(settings: dict[str, str]) -> dict[str, str]:
    variables = {}
    if index := settings.get("index-url"):
        variables["UV_DEFAULT_INDEX"] = _address(index)
    if extra_indexes := _places(settings.get("extra-index-url", "")):
        variables["UV_EXTRA_INDEX_URL"] = " ".join(extra_indexes)
        variables["UV_INDEX_STRATEGY"] = "unsafe-best-match"  # pip looks in every index
    if variables:
        variables["UV_SYSTEM_CERTS"] = "1"  # pip trusts them, and a company's index may need them
    return variables


def _connection_variables(settings: dict[str, str]) -> dict[str, str]:
    variables = {}
    if authorities := settings.get("cert") or os.environ.get("REQUESTS_CA_BUNDLE"):
        path = Path(authorities).expanduser().absolute()
        variables["SSL_CERT_DIR" if path.is_dir() else "SSL_CERT_FILE"] = str(path)
    if certificate := settings.get("client-cert"):
        variables["SSL_CLIENT_CERT"] = str(Path(certificate).expanduser().absolute())
    if hosts := settings.get("trusted-host"):
        variables["UV_INSECURE_HOST"] = " ".join(hosts.split())
    if proxy := settings.get("proxy"):
        variables["HTTP_PROXY"] = variables["HTTPS_PROXY"] = proxy
    return variables


def _places(value: str) -> list[str]:
    """pip passes over a folder that does not exist, and uv would stop at it."""
    from urllib.request import url2pathname  # slow to import

    places = []
    for address in map(_address, value.split()):
        is_local = address.startswith("file:///")
        if not is_local or Path(url2pathname(address.removeprefix("file://"))).exists():
            places.append(address)
    return places


def _address(place: str) -> str:
    """A path becomes absolute, as uv runs in another folder."""
    return place if "://" in place else Path(place).expanduser().absolute().as_uri()


def _read_settings() -> dict[str, str]:
    """Those of `pip install`. Variables win over [install], that over [global], and later files win."""
    sections: dict[str, dict[str, str]] = {"global": {}, "install": {}}
    for file in _files():
        parser = configparser.RawConfigParser()
        try:
            parser.read(file, encoding="locale")
        except (configparser.Error, UnicodeError) as error:
            # The error's text quotes the line, which may hold a password.
            raise SetupError(f"pip's settings in {quote(str(file))} are not valid") from error
        for section in filter(parser.has_section, sections):
            sections[section].update({_key(name): value for name, value in parser.items(section)})
    variables = {_key(name[4:]): value for name, value in os.environ.items() if name.startswith("PIP_")}
    settings = {}
    for layer in (sections["global"], sections["install"], variables):
        settings.update({key: value for key, value in layer.items() if value})
    return settings


def _key(name: str) -> str:
    return name.lower().replace("_", "-").removeprefix("--")


def _files() -> list[Path]:
    chosen = os.environ.get("PIP_CONFIG_FILE")
    if chosen == os.devnull:
        return []
    name = "pip.ini" if sys.platform == "win32" else "pip.conf"
    if chosen and Path(chosen).exists():
        return [*(folder / name for folder in [*_machine_folders(), Path(sys.prefix)]), Path(chosen)]
    return [folder / name for folder in [*_machine_folders(), *_user_folders(), Path(sys.prefix)]]


def _machine_folders() -> list[Path]:
    listed = platformdirs.site_config_dir("pip", appauthor=False, multipath=True)
    folders = [Path(folder) for folder in listed.split(os.pathsep)]
    if sys.platform == "darwin":
        folders.append(Path("/Library/Application Support/pip"))
    elif sys.platform != "win32":
        folders.append(Path("/etc"))
    return folders


def _user_folders() -> list[Path]:
    legacy = Path.home() / ("pip" if sys.platform == "win32" else ".pip")
    current = platformdirs.user_config_path("pip", appauthor=False, roaming=True)
    if sys.platform == "darwin" and not current.is_dir():
        current = Path.home() / ".config/pip"
    return [legacy, current]
