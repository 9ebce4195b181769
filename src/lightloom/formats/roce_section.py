"""The `roce:` section of a cluster or experiment file."""

import re
from collections.abc import Mapping
from pathlib import Path

from lightloom.base.errors import InputError
from lightloom.formats.operator.config_db import read_config_db
from lightloom.formats.roce_keys import KEYS, Settings, profile, with_settings
from lightloom.model.roce import Roce
from lightloom.model.section import Section, path_from

_VARIABLES = {"NCCL_IB_TIMEOUT": "nccl.timeout", "NCCL_IB_RETRY_CNT": "nccl.retries"}
_GROUPS = list(dict.fromkeys(key.split(".")[0] for key in KEYS))
_TIMEOUT_SINCE = (((2, 23), 20), ((2, 14), 18), ((0, 0), 14))


def parse_roce(content: object, folder: Path, base: Roce | None = None) -> Roce:
    """A profile, overridden by a config_db.json, then by NCCL's version, then by the section's own keys."""
    section = Section(_nested(content), "roce", ("profile", "config_db", *_GROUPS), [])
    roce = section.optional("profile", profile) or base or Roce()
    if path := section.optional("config_db", path_from(folder)):
        roce = with_settings(roce, read_config_db(path), str(path))
    settings: dict[str, object] = {}
    for group in _GROUPS:
        keys = {key.split(".")[1]: key for key in KEYS if key.startswith(f"{group}.")}
        if group == "nccl":
            keys |= _VARIABLES
        inner = section.section(group, (*keys, "version") if group == "nccl" else keys)
        settings |= inner.optional("version", nccl_defaults) or {}
        settings |= {key: inner.raw(name) for name, key in keys.items() if name in inner}
    return with_settings(roce, settings)


def nccl_defaults(version: object, where: str) -> Settings:
    """The time-out and retries of a release of NCCL."""
    match = re.match(r"(?:nccl)?\s*(?:version|v)?\s*(\d{1,2})\.(\d{1,3})(?!\d)", str(version).strip().lower())
    if match is None:
        raise InputError(f"{where}: {version!r:.60} is not a version of NCCL. Write it like 2.23.4.")
    if isinstance(version, float) and len(match[2]) == 1:
        raise InputError(f"{where}: YAML reads {version} and {version}0 alike. Put the version in quotes.")
    release = int(match[1]), int(match[2])
    return {"nccl.timeout": next(t for since, t in _TIMEOUT_SINCE if release >= since), "nccl.retries": 7}


def nccl_variables(environment: Mapping[str, str]) -> Settings:
    given = {name: key for name, key in _VARIABLES.items() if environment.get(name)}
    return {key: KEYS[key][1](environment[name], name) for name, key in given.items()}


def _nested(content: object) -> object:
    """`watchdog.detect: 1 s`, as a fix is printed, means `watchdog: {detect: 1 s}`."""
    if not isinstance(content, Mapping):
        return content
    nested = {key: value for key, value in content.items() if "." not in str(key)}
    for key, value in content.items():
        group, dot, name = str(key).partition(".")
        if dot and isinstance(inner := nested.get(group) or {}, Mapping):
            nested[group] = {**inner, name: value}
    return nested
