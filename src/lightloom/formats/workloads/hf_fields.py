"""The fields of a Hugging Face `config.json`, which families of models name in different ways."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from lightloom.base.errors import InputError
from lightloom.spec.values import count

MOST_SIZE = 2**24


@dataclass(frozen=True)
class Fields:
    where: str
    values: Mapping[str, Any]

    def refusal(self, problem: str) -> InputError:
        return InputError(f"{self.where}: {problem}")

    def size(self, *names: str, default: int | None = None, most: int = MOST_SIZE) -> int:
        """The first of the names that families use for one number. Null and 0 mean absent."""
        for name in names:
            if value := self.values.get(name):
                return count(1, most)(value, f"{self.where}: {name}")
        if default is None:
            raise self.refusal(f"has no {names[0]}. Give the config.json of a decoder-only model.")
        return default

    def optional(self, *names: str) -> int | None:
        return self.size(*names, default=0) or None

    def listed(self, name: str) -> list[Any]:
        found = self.values.get(name)
        return found if isinstance(found, list) else []

    def of_layer(self, name: str, layer: int, default: Any = None) -> Any:
        """A layer's entry in a list, or in a pattern of letters, that has one for each layer."""
        entries = self.values.get(name)
        if not isinstance(entries, list | str) or not entries:
            return default
        if layer >= len(entries):
            raise self.refusal(f"{name} has only {len(entries)} entries. Give one for each layer.")
        return entries[layer]

    def inner(self, name: str, layer: int | None = None) -> "Fields":
        """The object under a name, or a layer's in a list of them. It is empty if there is none."""
        found = self.values.get(name) if layer is None else self.of_layer(name, layer)
        return Fields(f"{self.where}: {name}", found if isinstance(found, dict) else {})

    @property
    def family(self) -> str:
        return str(self.values.get("model_type", "")).lower()

    @property
    def hidden(self) -> int:
        return self.size("hidden_size", "n_embd", "d_model", "n_embed")
