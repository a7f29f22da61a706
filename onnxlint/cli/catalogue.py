"""onnxlint rules, onnxlint rule, onnxlint schema"""

import sys
from typing import Annotated

import typer

from onnxlint.cli.flags import Format, FormatFlag
from onnxlint.errors import UsageError
from onnxlint.reporters.terminal import Terminal
from onnxlint.text import listing, quote


def rules(output_format: FormatFlag = Format.TEXT) -> None:
    from onnxlint.registry import all_rules
    from onnxlint.reporters import catalogue, json

    if output_format is Format.JSON:
        print(json.dumps({"rules": [catalogue.entry(rule) for rule in all_rules()]}))
        return
    rows = [
        (
            rule.code,
            rule.name,
            (str(rule.severity), str(rule.severity)),
            "fix" if rule.fixers else "",
            catalogue.summary(rule.explanation),
        )
        for rule in all_rules()
    ]
    Terminal(sys.stdout).table(rows, indent="")


def rule(
    code: Annotated[str, typer.Argument(metavar="CODE", help="A rule's code or name, or a fixer's name.")],
    output_format: FormatFlag = Format.TEXT,
) -> None:
    from onnxlint.registry import all_fixers, matching
    from onnxlint.reporters import catalogue, json

    if fixer := next((fixer for fixer in all_fixers() if fixer.name == code.lower()), None):
        entry = {"name": fixer.name, "explanation": fixer.explanation}
        page = catalogue.fixer_page(fixer)
    elif len(found := matching(code)) > 1:
        raise UsageError(
            f"{quote(code)} matches {listing((rule.code for rule in found), limit=20)}; give one"
        )
    else:
        entry, page = catalogue.entry(found[0]), catalogue.rule_page(found[0])
    print(json.dumps(entry) if output_format is Format.JSON else page.rstrip())


def schema() -> None:
    import json

    from onnxlint.config.schema import Config

    print(
        json.dumps(
            {"$schema": "https://json-schema.org/draft/2020-12/schema", **Config.model_json_schema()},
            indent=2,
        )
    )
