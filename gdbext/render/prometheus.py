"""Prometheus's text format."""

from typing import Dict, Iterable, List

from gdbext.base.console import printable
from gdbext.render import metrics
from gdbext.render.metrics import Metric
from gdbext.report import Row


def of_record(record: Row, made_at: float) -> List[Metric]:
    stamp = Metric("report_timestamp_seconds", "When the report was made.", round(made_at))
    return [stamp, *metrics.of(record)]


def render(found: Iterable[Metric], command: str, program: str) -> str:
    """Each series has both labels, so that several files may lie in one collector's folder."""
    families: Dict[str, List[str]] = {}
    for metric in found:
        name = f"gdbext_{metric.name}"
        kind = "counter" if name.endswith("_total") else "gauge"
        lines = families.setdefault(name, [f"# HELP {name} {metric.help}", f"# TYPE {name} {kind}"])
        labels = {"command": command, "program": program, **metric.labels}
        listed = ",".join(f'{key}="{_escaped(value)}"' for key, value in labels.items())
        lines.append(f"{name}{{{listed}}} {metric.value + 0}")
    return "".join(f"{line}\n" for lines in families.values() for line in lines)


def _escaped(value: str) -> str:
    """In ASCII, as the format is UTF-8 whatever the locale."""
    plain = printable(value).encode("ascii", "backslashreplace").decode()
    return plain.replace("\\", "\\\\").replace('"', '\\"')
