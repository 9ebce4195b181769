"""A Prometheus server as a source: a week of hourly history at first, and then each new sample."""

import json
import os
import time
from contextlib import suppress
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode, urlsplit
from urllib.request import Request, urlopen

from lightloom.base.errors import CheckError, InputError
from lightloom.base.units import format_size
from lightloom.devices.watch.watcher import HISTORY_S, SourceState
from lightloom.formats.operator.capture import Capture
from lightloom.formats.operator.prometheus import is_useful, note_metric

TOKEN_VARIABLE = "LIGHTLOOM_PROMETHEUS_TOKEN"
SILENT_AFTER_S = 900.0
MAX_ANSWER_BYTES = 256 * 2**20
_LOOK_BACK_S = 300  # as in Prometheus, an older sample is stale
_HOUR_S = 3600
_TIMEOUT_S = 60.0


class PrometheusSource:
    def __init__(self, url: str, match: str = "", silent_after_s: float | None = None) -> None:
        """`match` is label matchers, such as `job="leaves"`."""
        self.state = SourceState(_checked(url), silent_after_s or SILENT_AFTER_S)
        self._match = match.strip().removeprefix("{").removesuffix("}")
        self._has_history: set[str] = set()

    def poll(self) -> list[Capture]:
        now_s, capture = time.time(), Capture()
        try:
            metrics = sorted(filter(is_useful, self._ask("label/__name__/values")))
            for metric in sorted(set(metrics) - self._has_history):
                self._read_history(capture, metric, now_s)
            newest_s = max((self._read_latest(capture, metric, now_s) for metric in metrics), default=0.0)
        except (KeyError, IndexError, TypeError, AttributeError, ValueError):
            raise CheckError(
                f"{self.state.name}: does not answer as Prometheus does. Check the address."
            ) from None
        self.state.skipped = tuple((what, "is not used.") for what in [*capture.skipped, *capture.unread])
        is_new = newest_s > self.state.heard_at_s or not self._has_history.issuperset(metrics)
        self._has_history.update(metrics)
        if not (len(capture) and is_new):
            return []
        self.state.heard_at_s = max(newest_s, self.state.heard_at_s)
        return [capture]

    def _read_history(self, capture: Capture, metric: str, now_s: float) -> None:
        end_s = (now_s - _LOOK_BACK_S) // _HOUR_S * _HOUR_S
        query = f"{metric}{{{self._match}}}"
        found = self._ask("query_range", query=query, start=end_s - HISTORY_S, end=end_s, step=_HOUR_S)
        note_metric(capture, metric, ((s["metric"], _samples(s["values"])) for s in found["result"]))

    def _read_latest(self, capture: Capture, metric: str, now_s: float) -> float:
        """Gives the newest sample's time. A range is asked for, since only that has the times of scrapes."""
        found = self._ask("query", query=f"{metric}{{{self._match}}}[{_LOOK_BACK_S}s]", time=now_s)["result"]
        note_metric(capture, metric, ((s["metric"], _samples(s["values"][-1:])) for s in found))
        return max((float(series["values"][-1][0]) for series in found), default=0.0)

    def _ask(self, path: str, **parameters: object) -> Any:
        request = Request(f"{self.state.name}/api/v1/{path}?{urlencode(parameters)}")
        if token := os.environ.get(TOKEN_VARIABLE, "").strip():
            request.add_unredirected_header("Authorization", f"Bearer {token}")
        try:
            with urlopen(request, timeout=_TIMEOUT_S) as answer:
                body = answer.read(MAX_ANSWER_BYTES + 1)
        except HTTPError as error:
            said = (
                error.read(200).decode(errors="replace").strip() if error.code in (400, 422) else error.reason
            )
            raise CheckError(f"{self.state.name}: answered {error.code} ({said}).") from None
        except (OSError, HTTPException) as error:
            raise CheckError(
                f"{self.state.name}: cannot be reached ({getattr(error, 'reason', error)})."
            ) from None
        if len(body) > MAX_ANSWER_BYTES:
            raise CheckError(
                f"{self.state.name}: sent over {format_size(MAX_ANSWER_BYTES)}. Narrow it with --match."
            )
        return json.loads(body)["data"]


def _samples(values: list[list[Any]]) -> list[tuple[float, float]]:
    return [(float(time_s), float(value)) for time_s, value in values]


def _checked(url: str) -> str:
    """The address is not repeated, since a password may have been typed into it."""
    if "@" in url or "?" in url:
        raise InputError(
            f"prometheus: the address must hold no password or query. Put a token in {TOKEN_VARIABLE}."
        )
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url.rstrip("/")
    raise InputError("prometheus: that is not an address. Write it like http://127.0.0.1:9090.")
