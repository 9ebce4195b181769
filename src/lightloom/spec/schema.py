"""The cluster file's JSON Schema, for editors. Running this module prints it."""

import json
from typing import Any

from lightloom.spec.cluster import ClusterFile
from lightloom.spec.roce import RoceSection
from lightloom.spec.validation import adapter

_HEADER = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "Lightloom cluster file"}


def cluster_schema() -> dict[str, Any]:
    schema = adapter(ClusterFile).json_schema()
    for section in (schema, *schema["$defs"].values()):
        for key in section["properties"].values():
            key.pop("default", None)  # the description gives it as a user would write it
            key.pop("title", None)
    for section, name in (("JobSection", "parallel"), ("JobSection", "recovery"), ("FaultSettings", "flaps")):
        keys = schema["$defs"][section]["properties"]  # These have a short form.
        about = keys[name].pop("description")
        keys[name] = {"anyOf": [keys[name], {"type": ["string", "boolean"]}], "description": about}
    roce = schema["$defs"]["RoceSection"]["properties"]
    for group, names in RoceSection.groups().items():
        inner = {name: {"$ref": f"#/$defs/RoceSection/properties/{group}.{name}"} for name in names}
        nested = {"type": "object", "properties": inner, "additionalProperties": False}
        roce.setdefault(group, nested | {"description": f"Its keys may also be written as {group}.KEY."})
    return schema | _HEADER


if __name__ == "__main__":
    print(json.dumps(cluster_schema(), indent=1))
