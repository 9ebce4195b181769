"""Yosys and nextpnr, which come as Python packages."""

import subprocess
import sys
from pathlib import Path

from lightloom.base.errors import CheckError


def run_yosys(folder: Path, *commands: str) -> str:
    return run_tool(folder, "yosys", "-p", "; ".join(commands))


def run_tool(folder: Path, tool: str, *arguments: str) -> str:
    """In a process of its own, because these tools write straight to standard output."""
    script = f"import sys, yowasp_{tool} as tool; sys.exit(tool.run_{tool}(sys.argv[1:]))"
    command = [sys.executable, "-c", script, *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        lines = (done.stderr.strip() or done.stdout.strip()).splitlines() or [""]
        reason = next((line for line in lines if line.startswith("ERROR")), lines[-1])
        raise CheckError(f"{tool} stopped with status {done.returncode}, so it has no result: {reason}")
    return done.stdout
