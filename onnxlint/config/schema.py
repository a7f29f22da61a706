"""What a settings file may say."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from onnxlint.config.files import ConfigFile
from onnxlint.errors import ConfigError
from onnxlint.platforms import Platform
from onnxlint.target import OptLevel
from onnxlint.text import did_you_mean, quote

SeverityName = Literal["error", "warning", "info"]
Size = Annotated[int, Field(ge=0, le=2**31 - 1)]


def _no_float(value: Any) -> Any:
    if isinstance(value, float):
        raise ValueError('write the release in quotes, as "1.20"; as a number it would be 1.2')
    return value


class _Table(BaseModel):
    model_config = ConfigDict(
        extra="forbid", strict=True, alias_generator=lambda name: name.replace("_", "-")
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys_only(cls, table: Any) -> Any:
        keys = [field.alias or name for name, field in cls.model_fields.items()]
        for key in table if isinstance(table, dict) else ():
            if key not in keys:
                raise ValueError(f"unknown key {quote(key)}{did_you_mean(key, keys, cutoff=0)}")
        return table


class TargetTable(_Table):
    ep: str = Field("cpu", description="The execution provider.")
    options: dict[str, str | int] = Field({}, description="The provider's options, by ONNX Runtime's names.")
    build: str | None = Field(None, description="For the browser, the page's import: web or web/webgpu.")
    ort: Annotated[str | None, BeforeValidator(_no_float)] = Field(None, description="A release, or a range.")
    platform: Platform | None = Field(
        None, description="The system and processor. Default: where the provider lives, else this machine."
    )
    python: str | None = Field(None, description="An interpreter whose ONNX Runtime to use.")
    opt_level: OptLevel = Field("all", description="The session's graph optimization level.")
    disabled_optimizers: list[str] = Field([], description="Optimizers that the session disables.")
    custom_op_libraries: list[str] = Field([], description="Libraries that the session registers.")


class NodeIgnore(_Table):
    nodes: list[str] = Field(description="Names of nodes or tensors; * and ? are wildcards.")
    rules: list[str] = Field(["ALL"], description="The rules that keep quiet about them.")


class Layer(_Table):
    targets: list[TargetTable] | None = Field(None, min_length=1, description="What the models must run on.")
    dims: dict[str, Size] = Field({}, description="Sizes for dynamic input dims.")
    shapes: dict[str, str | list[Size]] = Field(
        {}, description="Whole shapes for inputs, by name or pattern."
    )
    values: dict[str, bool | int | float | list[Any]] = Field({}, description="Fixed values for inputs.")
    inputs: str | None = Field(None, description="Real inputs: an .npz file, or a folder of samples.")
    static: bool | None = Field(None, description="Whether `check` uses the rules alone, with no session.")
    select: list[str] | None = Field(None, description="The rules to run; all by default.")
    ignore: list[str] = Field([], description="Rules not to run.")
    severity: dict[str, SeverityName] = Field({}, description="Another severity for a rule's findings.")
    fail_on: SeverityName | None = Field(None, description="The least severity that gives exit code 1.")
    ignore_nodes: list[NodeIgnore] = Field([], description="Findings to drop, by node.")
    max_partitions: int | None = Field(None, ge=0, description="The most partitions that a provider may get.")
    min_compute_share: float | None = Field(
        None, ge=0, le=1, description="The least share of the compute on a provider, from 0 to 1."
    )


class Override(Layer):
    models: list[str] = Field(
        description="Paths from the settings file's folder, or file names; with wildcards."
    )


class Config(Layer):
    model_config = ConfigDict(title="onnxlint settings")

    exclude: list[str] = Field([], description="Files and folders that `check` passes over.")
    respect_gitignore: bool = Field(True, description="Whether .gitignore files apply in folders.")
    browser: str | None = Field(None, description="Chromium or Chrome, for sessions of onnxruntime-web.")
    baseline: str | None = Field(None, description="A file of accepted findings.")
    overrides: list[Override] = Field([], description="Settings for some models only; later ones win.")


def validate(file: ConfigFile) -> Config:
    try:
        return Config.model_validate(file.table)
    except ValidationError as error:
        first = error.errors()[0]
        steps = [step for step in first["loc"] if step not in ("str", "int") and "[" not in str(step)]
        place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps).lstrip(".")
        message = first["msg"].removeprefix("Value error, ")
        if first["type"] not in ("value_error", "missing"):
            message = f"{message[0].lower()}{message[1:]}, not {first['input']!r}"
        raise ConfigError(f"{file.path}: {place + ': ' if place else ''}{message}") from error
