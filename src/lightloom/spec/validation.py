"""The Pydantic model of each section, and its errors as one line. Only reading a file imports this."""

from collections.abc import Mapping
from dataclasses import MISSING
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, PlainValidator, WithJsonSchema

from lightloom.base.errors import InputError, letters
from lightloom.spec.section import Each, Key, Section, spelled
from lightloom.spec.values import Value

_CONFIG = pydantic.ConfigDict(extra="forbid", defer_build=True, protected_namespaces=())


def validated(section: Any, content: object, where: str, folder: Path) -> Any:
    try:
        return adapter(section).validate_python(content, context=folder)
    except pydantic.ValidationError as error:
        # Pydantic's own text is not passed on: it repeats the input, which may hold a password.
        raise InputError(_message(section, where, error.errors()[0])) from None


@cache
def adapter(section: type[Section]) -> pydantic.TypeAdapter[Any]:
    return pydantic.TypeAdapter(_annotation(section))


def _annotation(kind: Any) -> Any:
    if isinstance(kind, Value):
        return Annotated[Any, PlainValidator(partial(_parsed, kind)), WithJsonSchema(dict(kind.schema))]
    if isinstance(kind, list):
        return Annotated[tuple[_annotation(*kind), ...], BeforeValidator(_listed)]  # type: ignore[misc]
    if isinstance(kind, Each):
        names = Literal[tuple(kind.names)] if kind.names else Any
        return Annotated[dict[names, _annotation(kind.kind)], BeforeValidator(partial(_named, kind))]  # type: ignore[misc,valid-type]
    before, after = partial(_spelled, kind), partial(_record, kind)
    return Annotated[_model(kind), BeforeValidator(before), AfterValidator(after)]


@cache
def _model(section: type[Section]) -> type[BaseModel]:
    """Defaults stay with the record, so a key that is not required is None here."""
    keys: dict[str, Any] = {
        name: (
            _annotation(key.kind),
            Field(... if key.default is MISSING else None, alias=key.name, description=_description(key)),
        )
        for name, key in section.declared().items()
    }
    return pydantic.create_model(section.__name__, __config__=_CONFIG, **keys)


def _parsed(kind: Value[Any], value: object, info: pydantic.ValidationInfo) -> object:
    parsed = kind(value, "")
    return (info.context or Path()) / parsed if isinstance(parsed, Path) else parsed


def _listed(content: object) -> object:
    return content if isinstance(content, list) else [content]


def _named(kind: Each, content: object) -> object:
    if kind.names:
        return spelled(content, kind.names)
    if not isinstance(content, Mapping):
        raise InputError(": needs names, each with a value, like {name: ...}.")
    return {str(name): value for name, value in content.items()}


def _spelled(section: type[Section], content: object) -> object:
    """`watchdog: {detect: 1 s}` means `watchdog.detect: 1 s`, as a fix is printed. The latter wins."""
    keys, groups, content = section.declared().values(), section.groups(), section.expanded(content)
    flat = {}
    if isinstance(content, Mapping):
        flat = {name: value for name, value in content.items() if "." in str(name)}
        content = {name: value for name, value in content.items() if name not in flat}
    dotted = {letters(str(name)) for name in flat}
    like = ", ".join(f"{key.name}: {key.example}" for key in keys if key.example)
    for group, value in spelled(content, groups, like=like).items():
        if groups[group]:
            inner = spelled(value, groups[group], f".{group}").items()
            flat |= {f"{group}.{name}": own for name, own in inner if letters(group + name) not in dotted}
        else:
            flat[group] = value
    return spelled(flat, [key.name for key in keys])


def _record(section: type[Section], model: BaseModel) -> Section:
    return section.of(**{name: getattr(model, name) for name in model.model_fields_set})


def _message(kind: Any, where: str, error: Mapping[str, Any]) -> str:
    """The validators' own messages start with a colon, or with a key of the section that refused."""
    for step in error["loc"]:
        where += f"[{step}]" if isinstance(step, int) else f".{step}"
        if isinstance(kind, Each | list):
            kind = kind[-1]
        else:
            key = next(key for key in kind.declared().values() if key.name == step)
            kind = key.kind
    if error["type"] == "missing":
        wanted = key.about[0].lower() + key.about[1:-1]
        line = f"{where}: is missing. Give {wanted}, like '{key.name}: {key.example}'."
    else:
        line = f"{where}{error['ctx']['error']}"
    return f"top level{line}" if line.startswith(":") else line.removeprefix(".")


def _description(key: Key) -> str:
    if not isinstance(key.kind, Value):
        return key.about
    default = key.absent or ("" if key.default in (None, MISSING) else key.kind.show(key.default))
    limits = f" Range: {key.kind.limits}." if key.kind.limits else ""
    source = f" ({key.source})" if key.source else ""
    return key.about + limits + (f" Default: {default}{source}." if default else "")
