"""Running plans on tensors, through `torch.distributed`, while the circuits change."""

from typing import TYPE_CHECKING

# PyTorch is imported only when one of these is used.
if TYPE_CHECKING:
    from lightloom.runtime.collectives import Runtime as Runtime
    from lightloom.runtime.links import RankError as RankError
else:
    from lightloom.base.extras import require_extra
    from lightloom.base.lazy import lazy_imports

    _load, __dir__ = lazy_imports(__file__, unlisted=[])

    def __getattr__(name):
        if name in __dir__():
            require_extra("lightloom.runtime", "torch", "torch")
        return _load(name)
