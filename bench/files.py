"""A benchmark's results on disk."""

import json
from pathlib import Path

from bench.summary import summary
from fairkernel.bench.report import Record, environment, markdown, strict_json

_PACKAGES = "dask", "aif360", "dalex", "error-parity", "oxonfair"


def write(folder: Path, name: str, records: list[Record], skipped: dict[str, str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    described = environment(_PACKAGES)
    content = {"environment": described, "skipped": skipped, "records": records}
    (folder / f"{name}.json").write_text(strict_json(content), encoding="utf-8")
    parts = [f"# {name}", ", ".join(f"{key} {value}" for key, value in described.items())]
    parts += [f"Skipped {what}: {reason}" for what, reason in skipped.items()]
    parts += [markdown(rows) for rows in (summary(records), records) if rows]
    (folder / f"{name}.md").write_text("\n\n".join(parts) + "\n", encoding="utf-8")


def reusable_records(path: Path) -> list[Record]:
    """Those of an earlier run, which must come from this machine with these versions of everything but ours."""
    content = json.loads(path.read_text(encoding="utf-8"))
    then, now = content.get("environment", {}), environment(_PACKAGES)
    if changed := [key for key in now if key != "fairkernel" and then.get(key) != now[key]]:
        raise ValueError(f"{path} was measured with another {', '.join(changed)}, so its timings do not carry over.")
    return content["records"]
