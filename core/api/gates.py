"""What the delta gates remember."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from deltadesk.core.api.base import ApiPart
from deltadesk.core.api.listing import ColumnInfo, Listing, Row
from deltadesk.core.engine.engine import Engine
from deltadesk.core.engine.paging import PagedQuery
from deltadesk.core.engine.searching import holds
from deltadesk.core.engine.sql import listed
from deltadesk.core.errors import SettingError
from deltadesk.core.pipelines.files import load_pipeline
from deltadesk.core.store import parquet_tables, trail
from deltadesk.core.store.runs import claim
from deltadesk.core.transforms.delta_gate.bucket import bucket_parquet, bucket_parquets, load_bucket

_COLUMNS = (
    ColumnInfo("object_id", is_key=True),
    ColumnInfo("passed", "zoned"),
    ColumnInfo("run", "number"),
    ColumnInfo("hash"),
)


@dataclass(frozen=True)
class Bucket:
    pipeline: str
    gate: str
    parameters: dict[str, str]
    objects: int
    version: str  # differs once its content does

    @property
    def title(self) -> str:
        values = ", ".join(f"{name}={value}" for name, value in self.parameters.items())
        return f"{self.gate} ({values})" if values else self.gate


class _Objects(PagedQuery[Row]):
    columns: tuple[ColumnInfo, ...] = _COLUMNS


class Gates(ApiPart):
    def buckets(self, pipeline: str) -> list[Bucket]:
        """Those that hold something."""
        found = []
        with self._environment.store.reading() as connection, Engine() as engine:
            for parquet in bucket_parquets(connection, pipeline):
                first = parquet_tables.load(engine, connection, parquet, [0])
                gate, parameters = engine.row(f"SELECT gate, parameters FROM {first} LIMIT 1")
                parts = parquet_tables.parts_on(connection, parquet)
                objects = sum(part.rows for part in parts)
                found.append(Bucket(pipeline, gate, json.loads(parameters), objects, parquet_tables.digest_of(parts)))
        return sorted(found, key=lambda bucket: bucket.title)

    def objects(self, bucket: Bucket, search: str = "") -> Listing:
        """Latest first. A row's key is its object ID."""

        def select(engine: Engine) -> str:
            with self._environment.store.reading() as connection:
                remembered = load_bucket(engine, connection, _parquet(connection, bucket))
            return f"""
                SELECT {listed(column.name for column in _COLUMNS)} FROM {remembered}
                WHERE {holds("object_id", search)}
                ORDER BY run DESC, length(object_id), object_id
            """

        return _Objects(select, lambda *values: Row(values[0], values))

    def clear(self, bucket: Bucket, object_ids: Sequence[str] | None = None) -> int:
        """Forget some objects or all, so that the next run lets them through. Returns how many it forgot."""
        environment = self._environment
        # A run under way would put back what it had read from the bucket.
        with claim(environment.store, bucket.pipeline, None, "The bucket was not cleared."):
            return self._clear(bucket, object_ids)

    def _clear(self, bucket: Bucket, object_ids: Sequence[str] | None) -> int:
        environment = self._environment
        with Engine() as engine:
            chosen = "true" if object_ids is None else f"object_id IN (FROM {engine.load_texts(object_ids)})"
            with environment.store.reading() as connection:
                remembered = load_bucket(engine, connection, _parquet(connection, bucket))
            if not (forgotten := engine.count(remembered, chosen)):
                return 0
            kept = parquet_tables.pack(engine, engine.table(f"FROM {remembered} WHERE NOT {chosen}"))
            with environment.store.writing() as connection:
                parquet_tables.put(connection, _parquet(connection, bucket), kept)
                facts = {"pipeline": bucket.pipeline, "gate": bucket.title, "objects": forgotten}
                trail.append(connection, "gate_cleared", environment.clock(), user=environment.user, **facts)
        return forgotten

    def choose(self, pipeline: str, gate: str | None, parameters: dict[str, str]) -> list[Bucket]:
        """The buckets of that gate, or of all, whose parameters include the given ones."""
        found = self.buckets(pipeline)
        if not found:
            load_pipeline(self._access.folder, pipeline)  # It says so if the name is misspelt.
        chosen = [b for b in found if gate in (None, b.gate) and parameters.items() <= b.parameters.items()]
        if found and not chosen:
            known = "; ".join(bucket.title for bucket in found)
            raise SettingError(f"{pipeline} has no such bucket.", remedy=f"It has: {known}.")
        return chosen


def _parquet(connection: sa.Connection, bucket: Bucket) -> str:
    return bucket_parquet(connection, bucket.pipeline, bucket.gate, bucket.parameters)
