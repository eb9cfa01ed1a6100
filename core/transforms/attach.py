"""Giving records the rows of a second table as their children."""

from collections.abc import Iterable, Set
from dataclasses import replace
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from deltadesk.core.cache.admission import rejected_keys
from deltadesk.core.cache.keys import key_of
from deltadesk.core.config.names import did_you_mean, fold
from deltadesk.core.config.reading import WrongSetting
from deltadesk.core.config.settings import FieldName, Hint, Text
from deltadesk.core.engine.dataset import Column, Dataset, Table
from deltadesk.core.errors import DeltaDeskError, SettingError, counted
from deltadesk.core.expressions.scope import Lookup
from deltadesk.core.steps.checking import Checking
from deltadesk.core.steps.naming import with_sensitive
from deltadesk.core.steps.step import Step
from deltadesk.core.transforms.base import TypeTransform
from deltadesk.core.transforms.fields import about, named, with_absent


class AttachTransform(TypeTransform):
    """Gives each record the rows of a second table as its children, as for orders and lines that come as two files."""

    label = "Attach child records"
    kind: Literal["attach"] = "attach"
    lookup: Annotated[Text, Hint("lookup")] = Field(title="Second table", description="The lookup that reads it.")
    by: list[FieldName] = Field(min_length=1, title="Match by", description="The parent's fields that a child names.")
    child_by: list[Annotated[Text, Hint("lookup_field")]] = Field(
        [], title="In the second table", description="The same fields there, in that order, if they have other names."
    )
    child_type: Text = Field(title="Child type", description="What a child is called, such as Line.")
    child_field: Text = Field(title="Child field", description="The parent's field that holds its children.")
    allow_childless: bool = Field(
        False,
        title="A record may have no children",
        description="Off, such a record has an error, since the second table may be cut short or out of date.",
    )
    ignore_orphans: bool = Field(
        False,
        title="Leave out rows without a parent",
        description="Off, such a row is an error. Turn it on if an earlier step filters the parents.",
    )

    @model_validator(mode="after")
    def _fields_pair_up(self) -> Self:
        if self.child_by and len(self.child_by) != len(self.by):
            raise WrongSetting(("child_by",), "name one field for each that is matched by, or none.")
        for setting, names in (("by", self.by), ("child_by", self.child_by)):
            if len(set(map(fold, names))) < len(names):
                raise WrongSetting((setting,), "a field is named twice.")
        return self

    def check_settings(self, checking: Checking) -> None:
        if checking.incremental:
            raise checking.refusal(
                "children cannot be attached after an incremental source, which would miss a change to them alone.",
                "kind",
                remedy="Read the whole source, or give the second table a pipeline of its own.",
            )

    def sets(self, name: str) -> bool:
        return name == fold(self.child_field)

    def origins(self, fields: Set[str]) -> Iterable[str]:
        """Two fields that match hold the same values."""
        pairs = zip(self.by, self.child_by or self.by, strict=True)
        return [name for pair in pairs if not fields.isdisjoint(map(fold, pair)) for name in pair]

    def apply(self, dataset: Dataset, step: Step) -> Dataset:
        engine, table, lookup = step.engine, self.table(dataset, step), self._lookup(step)
        self._check_names(dataset, table, step)
        completed = with_absent(table, self.by, step)
        dataset, table = dataset.replacing(table, completed), completed
        by = named(table, self.by, step, "by")
        rows, link = self._second_table(lookup, by, step)
        # A key's parts stand in the order of their names.
        as_parents = [replace(own, name=column.name) for own, column in zip(link, by, strict=True)]
        parents = engine.table(f"SELECT _row, _root, _line, {key_of(by)} AS key FROM {table.relation}")
        children = engine.table(f"SELECT _row, {key_of(as_parents)} AS key FROM {rows.relation}")
        step.count(self.child_type, processed=engine.count(children))
        lost = lookup.rejected_keys(as_parents)
        childless = self._flag_parents(dataset, table, by[0], parents, children, lost, step)
        orphans = self._flag_orphans(Dataset(rows, lookup.origin), table, link[0], by, parents, children, step)
        accepted = step.settle(dataset, remedy=self._remedy(lookup), reject=not (orphans or childless))
        if orphans:
            step.warn(f"{counted(orphans, 'row')} of {lookup.origin.name} had no {table.type}.")
        unplaced = engine.count(lost, "key IS NULL") + engine.count(children, "key IS NULL") * bool(orphans)
        if unplaced:
            step.warn(
                f"{counted(unplaced, 'row')} of {lookup.origin.name} could belong to any record.", always_log=True
            )

        table, own = accepted.table(table.type), [column for column in rows.columns if column not in link]
        # A lookup may be attached twice, so the fields get names of their own. `_line` is of the run's own source.
        columns = tuple(replace(column, sql=engine.name("c")) for column in own)
        values = "".join(f", second.{old.sql} AS {new.sql}" for old, new in zip(own, columns, strict=True))
        attached = engine.table(f"""
            SELECT row_number() OVER (ORDER BY parent._row, second._row) AS _row, parent._row AS _parent,
                   parent._root, parent._line {values}
            FROM (FROM {parents} SEMI JOIN {table.relation} USING (_row)) parent
            JOIN {children} child USING (key) JOIN {rows.relation} second ON second._row = child._row
        """)
        step.count(self.child_type, inserted=engine.count(attached))
        hits, results = engine.count(parents, f"key IN (SELECT key FROM {children})"), step.run.ledger.lookups
        so_far = results[lookup.position]
        misses = so_far.misses + engine.count(parents) - hits
        file = lookup.origin.file
        results[lookup.position] = replace(
            so_far, hits=so_far.hits + hits, misses=misses, attached=True, file=file, orphans=so_far.orphans + orphans
        )
        child = Table(self.child_type, attached, columns, field=self.child_field)
        accepted = accepted.replacing(table, replace(table, children=(*table.children, child)))
        return replace(accepted, ungrouped=accepted.ungrouped + unplaced)

    def _lookup(self, step: Step) -> Lookup:
        lookups = step.run.frame.scope.lookups
        if found := lookups.get(fold(self.lookup)):
            return found
        remedy = (
            did_you_mean(self.lookup, [one.alias for one in lookups.values()]) or "Add it to the pipeline's lookups."
        )
        problem = f'{step.name}: no lookup has the alias "{self.lookup}".'
        raise SettingError(problem, remedy=remedy, setting=(*step.path, "lookup"))

    def _check_names(self, dataset: Dataset, table: Table, step: Step) -> None:
        types, holders = (one.type for one in dataset.top.walk()), (child.field for child in table.children)
        for setting, taken, noun in (
            ("child_type", types, "a transaction type"),
            ("child_field", (*holders, *(column.name for column in table.columns)), "a field"),
        ):
            if fold(name := getattr(self, setting)) in map(fold, taken):
                problem = f'{step.name}: there is already {noun} "{name}".'
                raise DeltaDeskError(problem, remedy="Choose another name.", setting=(*step.path, setting))

    def _second_table(self, lookup: Lookup, by: list[Column], step: Step) -> tuple[Table, list[Column]]:
        """Its rows, and their fields that name a parent."""
        rows, names = replace(lookup.table, type=self.child_type, field=self.child_field), self.child_by or self.by
        rows = with_absent(rows, names, step, sparse=lookup.sparse)
        try:
            link = [rows.column(name) for name in names]
        except DeltaDeskError as error:
            remedy = error.remedy or 'Name the field under "In the second table".'
            problem = f"{step.name}, in {lookup.origin.name}: {error.problem}"
            raise DeltaDeskError(problem, remedy=remedy, setting=(*step.path, "child_by")) from None
        hidden = [own.name for own, column in zip(link, by, strict=True) if column.sensitive]
        rows = with_sensitive(rows, [*step.run.sensitive, *hidden])
        return rows, [rows.column(name) for name in names]

    def _flag_parents(
        self, dataset: Dataset, table: Table, by: Column, parents: str, children: str, lost: str, step: Step
    ) -> int:
        """A parent that lacks a child would pass for one whose child was removed. Returns how many have none at all.

        One whose child was rejected only follows from that reject, and so aborts nothing.
        """
        rows = f"{table.relation} JOIN {parents} USING (_row)"
        has_lost = f"coalesce(key IN (SELECT key FROM {lost}), false)"
        cause = about(by, f'The lookup "{self.lookup}" rejected one of its {self.child_field}')
        step.flag(dataset, table, f"SELECT {cause} FROM {rows} WHERE {has_lost}")
        if self.allow_childless:
            return 0
        has_none = f"NOT coalesce(key IN (SELECT key FROM {children}), false) AND NOT {has_lost}"
        cause = about(by, f"It has no {self.child_field}")
        return step.flag(dataset, table, f"SELECT {cause} FROM {rows} WHERE {has_none}")

    def _flag_orphans(
        self, second: Dataset, table: Table, link: Column, by: list[Column], parents: str, children: str, step: Step
    ) -> int:
        """The children of a rejected or erased record have a parent. So may those beyond a preview's sample."""
        run, rows = step.run, second.top
        if self.ignore_orphans or (run.limit is not None and run.read >= run.limit):
            return 0
        known = f"SELECT key FROM {parents} UNION ALL SELECT key FROM {rejected_keys(run, by)}"
        for erased in (one for dataset in run.ledger.kept_out for one in dataset.top.walk() if one.type == table.type):
            then = [next((c for c in erased.columns if c.sql == now.sql), erased.find(now.name)) for now in by]
            if all(then):
                key = [replace(column, name=now.name) for column, now in zip(then, by, strict=True) if column]
                known += f" UNION ALL SELECT {key_of(key)} FROM {erased.relation}"
        # Orphans belong to no record, so they have no root. Negative numbers keep them apart from attached children.
        orphans = step.engine.table(f"""
            SELECT * REPLACE (-_row AS _row, NULL::BIGINT AS _root) FROM {rows.relation}
            WHERE _row IN (SELECT _row FROM {children} ANTI JOIN ({known}) USING (key))
        """)
        rows = replace(rows, relation=orphans)
        cause = about(link, f"The row belongs to no {table.type}")
        unnamed = self._lookup(step).may_be_erased
        return step.flag(replace(second, top=rows), rows, f"SELECT {cause} FROM {orphans}", unnamed=unnamed)

    def _remedy(self, lookup: Lookup) -> str:
        options = ("allow_childless", "ignore_orphans")
        titles = [f'"{type(self).model_fields[name].title}"' for name in options if not getattr(self, name)]
        return (
            f"Check that {lookup.origin.name} is whole, and from the same export. "
            f"If this is normal, turn on {' or '.join(titles)}, or choose Reject Record."
        )
