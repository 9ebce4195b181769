"""YAML as plain data, with nothing constructed, repeated without bound, or silently overridden."""

from typing import Any

import yaml

from lightloom.base.errors import InputError
from lightloom.base.files import PathLike, read_text
from lightloom.base.provenance import invocation

LIMIT_BYTES = 256 * 1024
MAX_VALUES, MAX_CHARACTERS = 100_000, 2_000_000  # with every alias expanded
_USUAL_CAUSES = (
    ("\n\t", "Indent with spaces, not tabs."),
    ("\xa0", "Replace the file's non-breaking spaces with plain ones."),
    ("```", "Remove the ``` lines."),
)
_MERGE = "tag:yaml.org,2002:merge"


class _Loader(yaml.SafeLoader):
    """YAML 1.1 reads 010 as eight and 1:30 as ninety. Such numbers stay text, for the key's own parser."""

    def construct_decimal(self, node: yaml.ScalarNode) -> int | str:
        digits = node.value.replace("_", "")
        return int(digits) if digits.lstrip("+-").isdigit() else node.value


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_decimal)


def read_yaml(path: PathLike) -> Any:
    text = invocation().quoted[str(path)] = read_text(path, LIMIT_BYTES)
    return parse_yaml(text, path)


def parse_yaml(text: str, path: PathLike) -> Any:
    try:
        loader = _Loader(text)
        root = loader.get_single_node()
        if root is None:
            return None
        _check(root, path)
        return loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        repair = next((advice for cause, advice in _USUAL_CAUSES if cause in text), "Repair it there.")
        raise InputError(f"{path}: line {line} is not valid YAML ({error.problem}). {repair}") from None
    except InputError:
        raise
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, RecursionError) as error:
        raise InputError(
            f"{path}: is not valid YAML ({str(error).splitlines()[0]:.80}). Repair it."
        ) from None


def _check(root: yaml.Node, path: PathLike) -> None:
    waiting, seen, characters = [root], 0, 0
    while waiting:
        node = waiting.pop()
        seen += 1
        if seen + len(waiting) > MAX_VALUES:
            raise InputError(f"{path}: expands to over {MAX_VALUES:,} values. Use fewer aliases.")
        if isinstance(node, yaml.MappingNode):
            _refuse_repeats([key for key, _ in node.value], path)
            waiting += [child for pair in node.value for child in pair]
        elif isinstance(node, yaml.SequenceNode):
            waiting += node.value
        elif (characters := characters + len(node.value)) > MAX_CHARACTERS:
            raise InputError(f"{path}: expands to over {MAX_CHARACTERS:,} characters. Use fewer aliases.")


def _refuse_repeats(keys: list[yaml.Node], path: PathLike) -> None:
    first_lines: dict[str, int] = {}
    for key in keys:
        if isinstance(key, yaml.ScalarNode) and key.tag != _MERGE:
            line = key.start_mark.line + 1
            if key.value in first_lines:
                raise InputError(
                    f"{path}: line {line} repeats the key {key.value!r} "
                    f"of line {first_lines[key.value]}. Keep one."
                )
            first_lines[key.value] = line
