"""Writes the reference pages and the glossary from the code. Run it after a key, option or name changes."""

import inspect
import json
import re
from collections import defaultdict
from dataclasses import MISSING
from pathlib import Path

import typer

import lightloom
from lightloom.base.units import format_time
from lightloom.cli.app import build_app
from lightloom.report.glossary import TERMS
from lightloom.spec.catalogue.models import MODELS
from lightloom.spec.catalogue.parts import GPUS, LINKS, nvlink_costs, part_cost
from lightloom.spec.catalogue.switches import SWITCHES
from lightloom.spec.cluster import ClusterFile
from lightloom.spec.experiment import ExperimentFile, Fault
from lightloom.spec.roce import RoceSection
from lightloom.spec.schema import cluster_schema
from lightloom.spec.section import Section
from lightloom.spec.switches import SwitchSettings
from lightloom.spec.targets import CommandTarget, Connection, LabTarget, RealTarget
from lightloom.spec.tiers import ScaleOut, ScaleUp
from lightloom.spec.values import ON_OFF, Value

DOCS = Path(__file__).parent
NOTICE = "<!-- Written by docs/generate.py. -->"
COMMON_OPTIONS = ("--json", "--seed", "--report")
# These keys' declared default of 0 only stands for "left out".
STAND_INS = [
    ScaleOut.declared()["optical_nics"],
    *(Fault.declared()[name] for name in ("ber", "loss", "attenuation_db", "senders")),
]


def code(names):
    return ", ".join(f"`{name}`" for name in names)


def escaped(text):
    return re.sub(r"([*\[])", r"\\\1", text)


def table(headings, rows):
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in (headings, *rows)]
    return "\n".join([lines[0], "|" + "---|" * len(headings), *lines[1:]])


def is_section(kind):
    return isinstance(kind, type) and issubclass(kind, Section)


def key_line(key):
    facts, choices = [], ""
    if key.default is MISSING:
        facts.append("required")
    if isinstance(key.kind, Value):
        schema = key.kind.schema
        is_unset = key.default in (None, MISSING, (), "", {}) or key in STAND_INS
        if default := key.absent or ("" if is_unset else key.kind.show(key.default)):
            facts.append(f"**{default}**")
        if "maximum" in schema:
            facts.append(key.kind.limits.replace(" to ", "\N{EN DASH}"))
        names = [name for name in schema.get("enum", ()) if isinstance(name, str)]
        if set(names) >= set(GPUS) or set(names) >= set(SWITCHES):
            choices = " See the [catalogue](catalogue.md)."
        elif names and schema != ON_OFF.schema:
            choices = f" {code(names)}."
    return f"- `{key.name}`{' (' + '; '.join(facts) + ')' if facts else ''}: {escaped(key.about)}{choices}"


def sections(title, keys, level=2):
    """A heading and a list for these keys, and then for each section within them."""
    inner = {}
    for key in keys:
        kind = key.kind[0] if isinstance(key.kind, list) else key.kind
        if is_section(kind):
            inner[key.name] = kind
    yield f"{'#' * level} {title}"
    yield "\n".join(key_line(key) for key in keys if key.name not in inner)
    for name, kind in inner.items():
        if kind not in (ScaleUp, ScaleOut, RoceSection):
            path = name if title == "Top level" else f"{title.split()[-1]}.{name}"
            yield from sections(path, keys_of(kind), 3 if "." in path else 2)


def keys_of(section, without=Section):
    return [key for key in section.declared().values() if key not in without.declared().values()]


def cluster_keys():
    yield "# Keys of the cluster file"
    yield (
        "Each key has its **default** and its range. [The cluster file](../cluster-file.md) gives the rules "
        "between keys, and its schema the ranges of times and rates."
    )
    yield from sections("Top level", keys_of(ClusterFile))
    up_only = keys_of(ScaleUp, without=ScaleOut)
    yield from sections("Both tiers", [key for key in keys_of(ScaleUp) if key not in up_only])
    yield from sections("scale_up", up_only)
    yield from sections("scale_out", keys_of(ScaleOut, without=ScaleUp))
    yield from sections("roce", keys_of(RoceSection))


def experiment_keys():
    yield "# Keys of experiments and devices"
    yield (
        "For [experiments](../chaos.md), [real targets](../real-targets.md) and [optical switches]"
        "(../runtime.md#optical-switches). `roce` is [as in a cluster file](cluster-keys.md#roce)."
    )
    yield from sections("Top level", keys_of(ExperimentFile))
    yield from sections("targets.lab", keys_of(LabTarget))
    yield from sections("gnmi or command: targets.TARGET", keys_of(RealTarget))
    command_only = [key for key in keys_of(CommandTarget, without=RealTarget) if key.name != "workload"]
    yield from sections("targets.command", command_only)
    yield from sections("A connection, in targets.gnmi or a file of switches", keys_of(Connection))
    yield from sections("A file of switches", keys_of(SwitchSettings, without=Connection))


def leaves(command, name=""):
    if not hasattr(command, "commands"):
        yield name.strip(), command
    for word, inner in sorted(getattr(command, "commands", {}).items()):
        yield from leaves(inner, f"{name} {word}")


def option_line(option):
    names = [name if name[0] == "-" else name.upper() for name in (*option.opts, *option.secondary_opts)]
    about = re.sub(r"\s+\[default: (.*)\]", r" Default: \1.", option.help or "")
    default = "" if option.default is None or option.default is False else f" (**{option.default}**)"
    return f"- {code(names)}{default}: {escaped(about)}"


def commands():
    yield "# Commands"
    yield (
        "Most commands take `--json`, which prints the result in SI units, `--seed`, and `--report FILE`, "
        "which writes an HTML page that opens offline. Defaults are **bold**."
    )
    first_in = {}
    for name, command in leaves(typer.main.get_command(build_app())):
        own, repeated = [], defaultdict(list)
        for option in command.params:
            if option.opts[0] in COMMON_OPTIONS or getattr(option, "hidden", False):
                continue
            line = option_line(option)
            if first_in.setdefault(line, name) == name:
                own.append(line)
            else:
                repeated[first_in[line]].append(option.opts[0])
        own += [
            f"- As for [`{other}`](#{other.replace(' ', '-')}): {code(names)}."
            for other, names in repeated.items()
        ]
        yield from (f"## {name}", " ".join(command.help.split()), "\n".join(own))


def python_names():
    yield "# Python"
    yield (
        "Import these from `lightloom`. A function that is a [command](commands.md) takes its options as "
        "keywords, and its result's `to_dict()` is what `--json` prints. `help(name)` has the rest."
    )
    command_names = {name.split()[-1] for name, _ in leaves(typer.main.get_command(build_app()))}
    functions, others = [], []
    for name in dir(lightloom):
        thing = getattr(lightloom, name)
        if not getattr(thing, "__module__", "").startswith("lightloom."):
            continue
        if not inspect.isfunction(thing):
            others.append(name)
            continue
        about = re.split(r"(?<=\.) ", " ".join((thing.__doc__ or "").split()))[0]
        signature = inspect.signature(thing)
        names = list(signature.parameters)
        names = [names[0], "..."] if name in command_names and len(names) > 2 else names
        result = re.sub(r"\w+\.|<class |>|'|\[.*", "", str(signature.return_annotation))
        functions.append(f"- `{name}({', '.join(names)}) -> {result}`: {about}")
    yield from (
        "## Functions",
        "\n".join(functions),
        "## Records, errors and controllers",
        f"{code(others)}.",
    )


def catalogue():
    yield "# Catalogue"
    yield "A study's report gives the source of each figure that it used, or marks it as an assumption."
    yield from ("## Models", f"{code(MODELS)}.")
    yield from ("## GPUs", "The makers' headline figures, unchecked. `h100-96gb` is capped at 500 W.")
    yield table(
        ["`gpus.kind`", "TFLOP/s", "GiB", "TB/s", "Scale-up GB/s"],
        [
            (
                f"`{name}`",
                f"{gpu.flops / 1e12:,.0f}",
                f"{gpu.memory_bytes / 2**30:g}",
                f"{gpu.memory_bytes_per_s / 1e12:g}",
                f"{gpu.link_bytes_per_s / 1e9:g}",
            )
            for name, gpu in GPUS.items()
        ],
    )
    yield from ("## Switches", "`electrical`, or `fat-tree`, is a packet switch. The others pass light.")
    yield table(
        ["`switch`", "Ports", "Move", "Re-lock", "Loss", "A port"],
        [
            (
                f"`{name}`",
                switch.ports,
                format_time(switch.move_s),
                format_time(switch.relock_s),
                f"{switch.loss_db:g} dB" if switch.loss_db else "unknown",
                f"${switch.port_price_usd:,.0f}, {switch.port_power_w:g} W",
            )
            for name, switch in SWITCHES.items()
        ],
    )
    yield "## Parts"
    yield (
        "At 400 Gb/s; a link's price is for one end. Electrical scale-up switches are priced as bare NVLink "
        "chips. That decides most of the gap to an optical tier, so set `prices` from your own quotes."
    )
    costs = {f"`{name}`": part_cost(name, 50e9) for name in ("nic", "electrical_port", *LINKS, "circulator")}
    costs |= {f"NVLink `{name}`": cost for name, cost in nvlink_costs(50e9).items()}
    yield table(
        ["Part", "Each"],
        [(name, f"${cost.price_usd:,.0f}, {cost.power_w:.3g} W") for name, cost in costs.items()],
    )


def glossary():
    yield "# Glossary"
    yield "\n".join(f"- **{term}**: {TERMS[term]}" for term in sorted(TERMS, key=str.lower))


def pages():
    """The text of each generated file, by its path."""
    writers = {
        "reference/commands.md": commands,
        "reference/cluster-keys.md": cluster_keys,
        "reference/experiment-keys.md": experiment_keys,
        "reference/catalogue.md": catalogue,
        "reference/python.md": python_names,
        "glossary.md": glossary,
    }
    return {
        DOCS / name: "\n\n".join([*filter(None, write()), NOTICE]) + "\n" for name, write in writers.items()
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
    (DOCS / "cluster.schema.json").write_text(json.dumps(cluster_schema(), indent=1) + "\n", encoding="utf-8")
