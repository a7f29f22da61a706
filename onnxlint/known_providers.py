"""Find a provider by what the user calls it.

Providers are imported by name when first asked for, built in or from entry points alike. So a target can
stay plain data that holds only the key, and a cached check imports only the providers that it reports on.
"""

from __future__ import annotations

import inspect
import pkgutil
import re
from functools import cache
from typing import TYPE_CHECKING

from onnxlint.entry_points import invalid, load_plugins
from onnxlint.errors import UsageError
from onnxlint.platforms import PLATFORMS
from onnxlint.text import did_you_mean, quote

if TYPE_CHECKING:
    from onnxlint.providers.interface import Provider

_BUILT_IN = {
    "cpu": "onnxlint.providers.cpu:PROVIDER",
    "coreml": "onnxlint.providers.coreml:PROVIDER",
    "cuda": "onnxlint.providers.cuda:PROVIDER",
    "tensorrt": "onnxlint.providers.tensorrt:PROVIDER",
    "nvtensorrtrtx": "onnxlint.providers.tensorrt:RTX",
    "dml": "onnxlint.providers.dml:PROVIDER",
    "openvino": "onnxlint.providers.openvino:PROVIDER",
    "qnn": "onnxlint.providers.qnn:PROVIDER",
    "webgpu": "onnxlint.providers.webgpu:PROVIDER",
    "wasm": "onnxlint.providers.web:WASM",
    "tvm": "onnxlint.providers.tvm:PROVIDER",
    "stvm": "onnxlint.providers.tvm:STVM",
}
_NAMES_ONLY = "onnxlint.providers.others:PROVIDERS"
_OPTION = "onnxlint.providers.options:Option"
_INTERFACE = "onnxlint.providers.interface:Provider"


@cache
def provider_of(key: str) -> Provider:
    if key in _BUILT_IN:
        provider: Provider = pkgutil.resolve_name(_BUILT_IN[key])
        return provider
    return find_provider(key)


def find_provider(name: str) -> Provider:
    """By its key, an alias or ONNX Runtime's name for it, in any case."""
    word = name.strip().lower().removesuffix("executionprovider")
    if word in _BUILT_IN:
        return provider_of(word)
    by_word = {each: provider for provider in all_providers() for each in _words_for(provider)}
    if word not in by_word:
        raise UsageError(f"unknown execution provider {quote(name)}{did_you_mean(word, by_word, cutoff=0)}")
    return by_word[word]


@cache
def all_providers() -> tuple[Provider, ...]:
    """A plugin may take the place of a provider of which only the names are built in."""
    found = {key: provider_of(key) for key in _BUILT_IN}
    for plugin in load_plugins("onnxlint.providers", pkgutil.resolve_name(_INTERFACE)):
        provider = plugin.item
        taken = {word for other in found.values() for word in _words_for(other)}
        if fault := _fault_in(provider, taken):
            raise invalid(plugin.source, fault)
        found[provider.key] = provider
    for provider in pkgutil.resolve_name(_NAMES_ONLY):
        found.setdefault(provider.key, provider)
    return tuple(found.values())


def with_builds() -> list[Provider]:
    """All providers, and what they are in other distributions."""
    return [each for provider in all_providers() for each in (provider, *provider.builds.values())]


def python_providers() -> list[Provider]:
    return [provider for provider in all_providers() if provider.is_in_python]


def _words_for(provider: Provider) -> list[str]:
    own = [provider.name.lower().removesuffix("executionprovider")] if provider.is_in_python else []
    return [provider.key, *provider.aliases, *own]


def _fault_in(provider: Provider, taken: set[str]) -> str | None:
    for word in (provider.key, *provider.aliases):
        if not isinstance(word, str) or not re.fullmatch(r"[a-z][a-z0-9_-]*", word):
            return f"needs a key and aliases in lower case, like 'coreml', not {word!r}"
    if not all(isinstance(text, str) and text for text in (provider.name, provider.title)):
        return "needs a name and a title for its provider"
    if provider.support is not None and not callable(provider.support):
        return "needs the class of its Support as `support`, not an instance"
    if inspect.isabstract(provider.support):
        return "needs a Support with a `refusal` method"
    if not provider.platforms or not set(provider.platforms) <= set(PLATFORMS):
        return f"needs `platforms` out of {', '.join(PLATFORMS)}, not {provider.platforms!r}"
    if not all(isinstance(option, pkgutil.resolve_name(_OPTION)) for option in provider.options.values()):
        return "needs an Option for each name in `options`"
    if clashes := sorted(taken.intersection(_words_for(provider))):
        return f"calls its provider {quote(clashes[0])}, as another one is called"
    return None
