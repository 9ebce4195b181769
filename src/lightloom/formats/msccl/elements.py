"""MSCCL's XML as records: GPUs hold thread blocks, which hold instructions."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from lightloom.base.errors import InputError, choose
from lightloom.base.files import PathLike, read_bytes
from lightloom.base.progress import progress
from lightloom.model.schedule import MAX_NODES

LIMIT_BYTES = 256 * 2**20
MAX_CHUNKS = 2**20
NOBODY = -1
MAX_BYTES = 2**40
# The part of what a protocol sends that is data. The rest is flags.
PAYLOAD = {"Simple": 1.0, "LL128": 120 / 128, "LL": 0.5}
COLLECTIVE_NAMES = {
    "all-reduce": "allreduce",
    "reduce-scatter": "reducescatter",
    "all-gather": "allgather",
    "all-to-all": "alltoall",
    "broadcast": "broadcast",
    "send-receive": "sendrecv",
}
# Each type of instruction: r receives, s sends, i reads its source and o writes its destination.
EFFECTS = {
    "s": "is",
    "r": "ro",
    "rcs": "ros",
    "rrs": "ris",
    "rrc": "rio",
    "rrcs": "rios",
    "cpy": "io",
    "re": "io",
    "nop": "",
}


class Place(NamedTuple):
    buffer: str  # "i", "o" or "s": input, output or scratch
    offset: int


@dataclass(slots=True)
class Instruction:
    kind: str  # a key of EFFECTS
    source: Place
    target: Place
    count: int
    waits_for: tuple[int, int] | None = None  # (thread block, instruction) on the same GPU
    signals: bool = False  # others can wait only for an instruction that does
    plan_step: int = 0  # our own addition, from 1: the step in which a send belongs. Runtimes ignore it.


@dataclass(slots=True)
class ThreadBlock:
    send: int
    receive: int
    channel: int
    instructions: list[Instruction] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class MscclAlgorithm:
    name: str
    collective: str  # as we spell it, or "custom"
    chunks: int
    scratch: int
    in_place: bool
    gpus: list[list[ThreadBlock]]
    protocol: str = "Simple"
    sizes_bytes: tuple[int, int] = (0, MAX_BYTES)  # a runtime uses the file for calls in this range

    @property
    def channels(self) -> int:
        return 1 + max((block.channel for blocks in self.gpus for block in blocks), default=0)

    def buffer_chunks(self, buffer: str) -> int:
        own_block = (self.collective, buffer) in (("all-gather", "i"), ("reduce-scatter", "o"))
        return self.scratch if buffer == "s" else self.chunks // (len(self.gpus) if own_block else 1)


def to_xml(algorithm: MscclAlgorithm) -> str:
    """The runtime's own parser takes no XML declaration, no entities and no value over 255 characters."""
    name = re.sub(r"[^\w:,/@+. -]", "_", algorithm.name, flags=re.ASCII)[:200]
    head = (
        f'<algo name="{name}" proto="{algorithm.protocol}" nchannels="{algorithm.channels}" '
        f'nchunksperloop="{algorithm.chunks}" ngpus="{len(algorithm.gpus)}" '
        f'coll="{COLLECTIVE_NAMES[algorithm.collective]}" inplace="{algorithm.in_place:d}" '
        f'outofplace="{not algorithm.in_place:d}" minBytes="{algorithm.sizes_bytes[0]}" '
        f'maxBytes="{algorithm.sizes_bytes[1]}">'
    )
    sizes = " ".join(f'{buffer}_chunks="{algorithm.buffer_chunks(buffer)}"' for buffer in "ios")
    lines = [head]
    for rank, blocks in enumerate(algorithm.gpus):
        lines += [f'  <gpu id="{rank}" {sizes}>', *_block_lines(blocks), "  </gpu>"]
    return "\n".join([*lines, "</algo>", ""])


def _block_lines(blocks: list[ThreadBlock]) -> Iterator[str]:
    for number, block in enumerate(blocks):
        yield f'    <tb id="{number}" send="{block.send}" recv="{block.receive}" chan="{block.channel}">'
        for index, do in enumerate(block.instructions):
            other, awaited = do.waits_for or (NOBODY, NOBODY)
            plan_step = f' planstep="{do.plan_step}"' if do.plan_step else ""
            yield (
                f'      <step s="{index}" type="{do.kind}" srcbuf="{do.source.buffer}" '
                f'srcoff="{do.source.offset}" dstbuf="{do.target.buffer}" dstoff="{do.target.offset}" '
                f'cnt="{do.count}" depid="{other}" deps="{awaited}" hasdep="{do.signals:d}"{plan_step}/>'
            )
        yield "    </tb>"


def read_xml(path: PathLike) -> MscclAlgorithm:
    data = read_bytes(path, LIMIT_BYTES)
    try:
        root = fromstring(data.lstrip(), forbid_dtd=True)
    except DefusedXmlException:
        raise InputError(f"{path}: has a DOCTYPE, which MSCCL files do not use. Remove it.") from None
    except (ParseError, LookupError, ValueError) as error:
        raise InputError(f"{path}: is not valid XML ({error}). Repair it there.") from None
    if root.tag != "algo":
        raise InputError(f"{path}: starts with <{root.tag}>. Give an MSCCL file, which starts with <algo>.")
    where = str(path)
    nodes = _number(root, "ngpus", where, 1, MAX_NODES)
    gpus = _numbered(root, "gpu", "id", where)
    if len(gpus) != nodes:
        raise InputError(f"{path}: has {len(gpus)} <gpu> elements, but ngpus is {nodes}. Make them agree.")
    spelt = root.get("coll", "").replace("_", "").replace("-", "").strip().lower()
    return MscclAlgorithm(
        name=root.get("name", ""),
        collective=next((ours for ours, theirs in COLLECTIVE_NAMES.items() if theirs == spelt), "custom"),
        chunks=_number(root, "nchunksperloop", where, 1, MAX_CHUNKS),
        scratch=max(_number(gpu, "s_chunks", where, 0, MAX_CHUNKS, default=0) for gpu in gpus),
        in_place=bool(_number(root, "inplace", where, 0, 1, default=0)),
        protocol=choose(f"{path}, proto", root.get("proto", "Simple"), PAYLOAD),
        sizes_bytes=(
            _number(root, "minBytes", where, 0, 2**64, default=0),
            _number(root, "maxBytes", where, 0, 2**64, default=0) or MAX_BYTES,
        ),
        gpus=[
            _blocks(gpu, nodes, f"{path}, gpu {rank}")
            for rank, gpu in enumerate(progress(gpus, "Reading the algorithm"))
        ],
    )


def _blocks(gpu: Element, nodes: int, where: str) -> list[ThreadBlock]:
    blocks = []
    for number, element in enumerate(_numbered(gpu, "tb", "id", where)):
        here = f"{where}, tb {number}"
        send, receive = (_number(element, key, here, NOBODY, nodes - 1) for key in ("send", "recv"))
        steps = enumerate(_numbered(element, "step", "s", here))
        instructions = [_instruction(step, f"{here}, step {index}") for index, step in steps]
        blocks.append(ThreadBlock(send, receive, _number(element, "chan", here, 0), instructions))
    return blocks


def _instruction(step: Element, where: str) -> Instruction:
    kind = step.get("type", "")
    source, target = (
        Place(step.get(f"{end}buf", ""), _number(step, f"{end}off", where, NOBODY)) for end in ("src", "dst")
    )
    other = _number(step, "depid", where, NOBODY, default=NOBODY)
    return Instruction(
        kind if kind in EFFECTS else choose(f"{where}, type", kind, EFFECTS),
        source,
        target,
        _number(step, "cnt", where, 0, default=1),
        None if other == NOBODY else (other, _number(step, "deps", where, 0)),
        bool(_number(step, "hasdep", where, 0, 1, default=0)),
        _number(step, "planstep", where, 0, default=0),
    )


def _numbered(parent: Element, tag: str, key: str, where: str) -> list[Element]:
    """The children named `tag`, in the order of their numbers."""
    children = list(parent)
    for other in (child.tag for child in children if child.tag != tag):
        raise InputError(f"{where}: has <{other[:40]}> where only <{tag}> may stand. Rename or remove it.")
    by_number = {_number(child, key, where, 0): child for child in children}
    for number in range(len(children)):
        if number not in by_number:
            raise InputError(f'{where}: has no <{tag} {key}="{number}">. Number them from 0 without a gap.')
    return [by_number[number] for number in range(len(children))]


def _number(
    element: Element, key: str, where: str, least: int, most: int = MAX_CHUNKS, default: int | None = None
) -> int:
    text = element.get(key)
    if text is None and default is not None:
        return default
    try:
        number = int(text or "")
    except ValueError:
        number = least - 1
    if not least <= number <= most:
        problem = f"has no {key}" if text is None else f"has {key}={text[:20]!r}"
        raise InputError(f"{where}: <{element.tag}> {problem}. Give a whole number from {least} to {most:,}.")
    return number
