"""Take the C++ out of ONNX Runtime's error text."""

import re

_PLACE = re.compile(r"\S+\.(?:cc|h|cpp):\d+ ")
# Linux and macOS builds give a whole signature, Windows builds a qualified name, and some macros a bare one.
_SIGNATURE_START = re.compile(r"(?:[\w:<>,*& ]{0,200}?[ *&])?onnxruntime::[^ (]*(?:<[^()]*>[^ (]*)?\(")
_AFTER_SIGNATURE = re.compile(r"(?:const ?)?(?:\[(?:with )?\w[^=]*=[^\]]*\] ?)?")
_NAME = re.compile(r"(?:operator\(\)|\S+::\S+|\w+) ")


def tidy(message: str) -> str:
    """On one line, without its status prefix, build paths and C++ signatures."""
    message = " ".join(message.split())
    message = re.sub(r"\[ONNXRuntimeError\] : \d+ : \w+ : ", "", message)
    message = re.sub(r"Load model from .+? failed:", "", message)
    first, *others = _PLACE.split(message)
    return "".join([first, *map(_without_function, others)]).strip()


def _without_function(text: str) -> str:
    """The text starts with the function that raised the error."""
    start = _SIGNATURE_START.match(text)
    if start is None:
        name = _NAME.match(text)
        return text[name.end() :] if name else text
    depth = 1
    for position in range(start.end(), len(text)):
        if text[position] == "(":
            depth += 1
        elif text[position] == ")":
            depth -= 1
        elif text[position] == " " and depth == 0:
            return _AFTER_SIGNATURE.sub("", text[position + 1 :], count=1)
    return ""
