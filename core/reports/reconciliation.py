"""Accounting for every record that a run read."""

from deltadesk.core.results import RunResult, Status, StepResult


def reconciliation(result: RunResult) -> list[tuple[str, int]]:
    """What became of the records. Each count is measured at its own step, and they add up to `result.read`."""
    steps = [step for step in result.steps if step.role != "output" and not step.depth]
    finished = [step for step in steps if step.records_in == _accounted(step)]
    lines = [
        ("Filtered out", sum(step.filtered for step in finished)),
        ("Merged as duplicates", sum(step.merged for step in finished)),
    ]
    if regrouped := sum(step.regrouped for step in finished):
        lines.append(("Grouped into parents" if regrouped > 0 else "Less those added by flattening", regrouped))
    lines.append(("Rejected", sum(step.rejected for step in finished)))
    if stopped := next((step for step in steps if step not in finished), None):
        return [*lines, (f"Stopped at {stopped.name}", stopped.records_in)]
    if found := result.detected:
        return [*lines, ("New", found.new), ("Updated", found.updated), ("Unchanged", found.unchanged)]
    passed_on = result.status in (Status.SUCCEEDED, Status.PARTIAL, Status.RUNNING)
    last = "Sent to the cache" if result.synced else "Passed on" if passed_on else "Accepted, not passed on"
    return [*lines, (last, steps[-1].records_out if steps else 0)]


def _accounted(step: StepResult) -> int:
    return step.records_out + step.rejected + step.filtered + step.merged + step.regrouped
