"""Editing the report groups in a pipeline's plain settings. Each change returns new settings."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from deltadesk.core.config.names import fold
from deltadesk.core.config.settings import DEFAULT_REPORT_GROUP
from deltadesk.core.errors import SettingError
from deltadesk.core.pipelines.structure import step_tables

Values = Mapping[str, Any]


def report_groups(values: Values) -> list[str]:
    return list(values.get("report_groups") or [DEFAULT_REPORT_GROUP])


def add_group(values: Values, name: str) -> dict[str, Any]:
    groups = report_groups(values)
    return _with_groups(values, [*groups, _usable(name, groups)], {})


def rename_group(values: Values, old: str, new: str) -> dict[str, Any]:
    groups = report_groups(values)
    new = _usable(new, _without(groups, old))
    return _with_groups(values, [new if group == old else group for group in groups], {old: new})


def move_group(values: Values, name: str, position: int) -> dict[str, Any]:
    groups = _without(report_groups(values), name)
    groups.insert(max(position, 0), name)
    return _with_groups(values, groups, {})


def delete_group(values: Values, name: str) -> dict[str, Any]:
    """Its steps move to the group before it, or to the next if it is the first."""
    groups = report_groups(values)
    if not (rest := _without(groups, name)):
        raise SettingError(
            "The report needs at least one group.", remedy="Rename it instead.", setting=("report_groups",)
        )
    return _with_groups(values, rest, {name: rest[max(groups.index(name) - 1, 0)]})


def _without(groups: list[str], name: str) -> list[str]:
    if name not in groups:
        raise SettingError(f'There is no report group "{name}".', setting=("report_groups",))
    return [group for group in groups if group != name]


def _usable(name: str, others: list[str]) -> str:
    if not name.strip():
        raise SettingError("A report group needs a name.", setting=("report_groups",))
    if fold(name) in map(fold, others):
        raise SettingError(f'There is already a report group "{name.strip()}".', setting=("report_groups",))
    return name.strip()


def _with_groups(values: Values, groups: list[str], moved: Mapping[str, str]) -> dict[str, Any]:
    changed = deepcopy(dict(values)) | {"report_groups": groups}
    first = report_groups(values)[0]
    for _, step in step_tables(changed):
        named = step.get("audit", {}).get("report_group")
        group = moved.get(named or first, named or first)
        # A step that names no group is in the first, so it must name its own once another is first.
        if named or group != groups[0]:
            step.setdefault("audit", {})["report_group"] = group
    return changed
