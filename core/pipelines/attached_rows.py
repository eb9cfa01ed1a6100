"""How the rows of an attached lookup are tied to their parent record, so that an erasure reaches them too."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from deltadesk.core.config.names import fold
from deltadesk.core.config.settings import StepSettings
from deltadesk.core.pipelines.files import PipelineFile
from deltadesk.core.pipelines.model import Pipeline
from deltadesk.core.pipelines.relatives import Relatives
from deltadesk.core.transforms.attach import AttachTransform


def attached_by(
    relatives: Relatives, settings: Pipeline, parameters: Mapping[str, str], alias: str
) -> dict[str, str] | None:
    """Which of a lookup's fields stands for which of the finished record's. None if its rows are not attached."""
    for index, step in enumerate(settings.transforms, 1):
        if isinstance(step, AttachTransform) and fold(step.lookup) == fold(alias):
            pairs = zip(map(fold, step.by), step.child_by or step.by, strict=True)
            later, is_on_top = settings.transforms[index:], _is_on_top(settings, step.transaction_type)
            return {
                by: own
                for by, own in pairs
                if is_on_top and not relatives.steps_may_set(settings, parameters, later, by)
            }
    return None


def named_by(lookup: PipelineFile, fields: Sequence[str]) -> PipelineFile:
    """Its errors name each row's parent, unless a step has log keys. An erasure finds them by that name."""

    def named(step: StepSettings) -> StepSettings:
        audit = step.audit.model_copy(update={"log_keys": step.audit.log_keys or list(fields)})
        return step.model_copy(update={"audit": audit})

    steps = {"source": named(lookup.settings.source), "transforms": list(map(named, lookup.settings.transforms))}
    return replace(lookup, settings=lookup.settings.model_copy(update=steps))


def _is_on_top(settings: Pipeline, transaction_type: str | None) -> bool:
    return fold(transaction_type or settings.source.transaction_type) == fold(settings.source.transaction_type)
