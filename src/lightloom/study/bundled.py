"""The example cluster files that come with the package."""

from pathlib import Path

from lightloom.base.files import PathLike

EXAMPLES = Path(__file__).parent / "examples"
DEFAULT_EXAMPLE = "llama-70b-mems"


def example_names() -> list[str]:
    return sorted(path.stem for path in EXAMPLES.glob("*.yaml"))


def cluster_path(name: PathLike | None) -> Path:
    """A user's file, or else the bundled example of that name."""
    path = Path(EXAMPLES / f"{DEFAULT_EXAMPLE}.yaml" if name is None else name)
    return EXAMPLES / f"{path}.yaml" if str(path) in example_names() and not path.is_file() else path
