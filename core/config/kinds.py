"""A family of settings models chosen by `kind`, each imported only when a file uses it."""

from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import Generic, TypeVar, cast

from pydantic import ValidationError

from deltadesk.core.config.names import did_you_mean
from deltadesk.core.config.reading import explain
from deltadesk.core.config.settings import KindSettings

K = TypeVar("K", bound=KindSettings)


class Kinds(Generic[K]):
    def __init__(self, package: str, **models: str) -> None:
        """Each keyword is a kind, and its value is `module.Class` inside `package`."""
        self._package = package
        self._models = models

    def __iter__(self) -> Iterator[str]:
        return iter(self._models)

    def __getitem__(self, kind: str) -> type[K]:
        module, _, name = self._models[kind].rpartition(".")
        return cast(type[K], getattr(import_module(f"{self._package}.{module}"), name))

    def model_of(self, table: Mapping[str, object]) -> type[K]:
        kind = table.get("kind")
        if not isinstance(kind, str) or kind not in self._models:
            found = f'"{kind}" is not a kind. {did_you_mean(str(kind), self)}' if kind else "the kind is missing."
            raise ValueError(f"{found.strip()} The kinds are: {', '.join(self)}.")
        return self[kind]

    def validate(self, value: object) -> object:
        """For `BeforeValidator`: turns a table into the model of its kind."""
        if not isinstance(value, dict):
            return value
        model = self.model_of(value)
        try:
            return model.model_validate(value)
        except ValidationError as error:
            raise explain(error, model) from None
