"""From an expression's tree to SQL over one transaction type."""

import copy
import re
from collections.abc import Mapping, Sequence
from datetime import datetime

from deltadesk.core.config.names import fold
from deltadesk.core.engine.cell_sql import ZONED
from deltadesk.core.engine.dataset import Table
from deltadesk.core.engine.engine import Engine
from deltadesk.core.engine.expression_arithmetic import calculate, product
from deltadesk.core.engine.expression_calls import apply_function, cast, compare
from deltadesk.core.engine.expression_fields import Fields
from deltadesk.core.engine.expression_nested import as_list, item_type, member, record
from deltadesk.core.engine.expression_reading import Reader, number_constant
from deltadesk.core.engine.expression_scope import Scope
from deltadesk.core.engine.expression_sheet import NULL, ItemSheet, Sheet, Value, derived
from deltadesk.core.engine.expression_tree import ExpressionError, Node
from deltadesk.core.engine.lookup_joins import Joins
from deltadesk.core.engine.readings import PLAIN_NUMBER
from deltadesk.core.engine.sql import listed, literal

_COMPARISONS = ("=", "<>", "<", "<=", ">", ">=", "IS DISTINCT FROM", "IS NOT DISTINCT FROM")


class Compiler:
    def __init__(
        self, engine: Engine, lineage: Sequence[Table], scope: Scope, parameters: Mapping[str, str], now: datetime
    ) -> None:
        """`lineage` is the transaction type and then its ancestors."""
        self.sheet = Sheet(engine, lineage[0])
        self.reader = Reader(self.sheet, scope.conventions)
        self.joins = Joins(self.sheet)
        self.fields = Fields(self.sheet, lineage, scope)
        self._scope = scope
        self._parameters = parameters
        self._now = now
        self._variables: dict[str, Value] = {}  # of the lambdas around the part at hand

    def value(self, node: Node) -> Value:
        try:
            return self._value(node)
        except ExpressionError as error:
            error.position = node.position if error.position is None else error.position
            raise

    def condition(self, node: Node) -> Value:
        return self.reader.condition(self.value(node))

    def _value(self, node: Node) -> Value:
        match node.kind:
            case "text":
                return Value(literal(node.name), "VARCHAR", constant=node.name, quoted=True)
            case "number":
                return number_constant(node.name)
            case "constant":
                return NULL if node.name == "null" else Value(node.name, "BOOLEAN")
            case "parameter":
                if (text := self._parameters.get(node.name)) is None:
                    raise ExpressionError(f'The pipeline has no parameter "{node.name}".')
                is_number = node.name in self._scope.numbers and re.fullmatch(PLAIN_NUMBER, text, re.ASCII)
                return number_constant(text) if is_number else Value(literal(text), "VARCHAR", constant=text)
            case "field":
                return self._field(node.names)
            case "member" if self._lookup_lacks(node.args[0], node.name):
                self.value(node.args[0])  # It still counts as a hit or a miss.
                self.fields.absent[node.name] = None
                return NULL
            case "member":
                return member(self.sheet, self.value(node.args[0]), node.name)
            case "cast":
                return cast(self.reader, self.value(node.args[0]), node.name)
            case "struct":
                return self._struct(node)
            case "lambda":
                raise ExpressionError("A lambda can stand only in list_transform, list_filter and list_reduce.")
        return self._call(node)

    def _call(self, node: Node) -> Value:
        name, args = node.name, node.args
        match name:
            case "AND" | "OR":
                return self._connected(name, args)
            case "CASE" | "if":
                return self._case(args if len(args) % 2 else (*args, Node("constant", "null")))
            case "coalesce":
                return self._coalesce(args)
            case "try":
                return self._try(args[0])
            case "list_transform" | "list_filter":
                return self._each(name, self.value(args[0]), args[1])
            case "list_reduce":
                return self._reduced(self.value(args[0]), args[1], [self.value(arg) for arg in args[2:]])
            case "*" | "/":
                return product(self.reader, [(operator, self.value(arg)) for operator, arg in _factors(node)])
            case "today":
                return Value(f"DATE '{self._now.astimezone().date()}'", "DATE")
            case "now":
                return Value(f"TIMESTAMPTZ '{self._now.isoformat()}'", ZONED)
        if node.retrieves:
            return self._retrieve(node)
        values = [self.value(arg) for arg in args]
        if name in ("+", "-", "//", "%"):
            return calculate(self.reader, name, *values)
        if name in _COMPARISONS:
            return compare(self.reader, name, *values)
        return apply_function(self.reader, name, values)

    def _field(self, names: Sequence[str]) -> Value:
        variable = self._variables.get(fold(names[0]))
        value, parts = (variable, names[1:]) if variable else self.fields.named(names)
        for part in parts:
            value = member(self.sheet, value, part)
        return value

    def _struct(self, node: Node) -> Value:
        if len(set(map(fold, node.names))) < len(node.names) or not all(node.names):
            raise ExpressionError("Each field between { and } needs a name of its own.")
        values = [self.reader.text(v) if v.kind == "null" else v for v in map(self.value, node.args)]
        return record(dict(zip(node.names, values, strict=True)))

    def _connected(self, operator: str, args: Sequence[Node]) -> Value:
        """Each half guards the next, so that `n <> 0 AND 10 / n > 1` is no error."""
        if len(args) == 1:
            return self.condition(args[0])
        left = self.sheet.shared(self._connected(operator, args[: len(args) // 2]))
        with self.sheet.only_where(f"{left.sql} IS NOT {'FALSE' if operator == 'AND' else 'TRUE'}"):
            right = self._connected(operator, args[len(args) // 2 :])
        return derived(f"({left.sql} {operator} {right.sql})", "BOOLEAN", left, right)

    def _case(self, args: Sequence[Node]) -> Value:
        sheet, tests, results = self.sheet, list[Value](), []

        def none_before() -> str:
            return f"NOT coalesce({' OR '.join(test.sql for test in tests) or 'false'}, false)"

        for test, result in zip(args[:-1:2], args[1::2], strict=True):
            untaken = none_before()
            with sheet.only_where(untaken if tests else ""):
                tests.append(sheet.shared(self.condition(test)))
                with sheet.only_where(tests[-1].sql):
                    results.append(self.value(result))
        with sheet.only_where(none_before()):
            results.append(self.value(args[-1]))
        *results, otherwise = self.reader.alike(results)
        branches = " ".join(f"WHEN {test.sql} THEN {result.sql}" for test, result in zip(tests, results, strict=True))
        return derived(f"CASE {branches} ELSE {otherwise.sql} END", otherwise.type, *results, otherwise, *tests)

    def _coalesce(self, args: Sequence[Node]) -> Value:
        values: list[Value] = []
        for arg in args:
            with self.sheet.only_where(" AND ".join(f"{value.sql} IS NULL" for value in values)):
                values.append(self.sheet.shared(self.value(arg)))
        values = self.reader.alike(values)
        return derived(f"coalesce({listed(value.sql for value in values)})", values[0].type, *values)

    def _try(self, node: Node) -> Value:
        before = len(self.sheet.faults)
        value = self.value(node)
        failed = " OR ".join(fault.condition for fault in self.sheet.faults[before:])
        del self.sheet.faults[before:]
        return derived(f"CASE WHEN {failed} THEN NULL ELSE {value.sql} END", value.type, value) if failed else value

    def _within(self, sheet: ItemSheet, names: Sequence[str], values: Sequence[Value]) -> "Compiler":
        """For the body of a lambda."""
        if len(names) > len(values):
            raise ExpressionError(f"This lambda takes at most {len(values)} names.")
        inner = copy.copy(self)
        inner.sheet, inner.reader = sheet, Reader(sheet, self._scope.conventions)
        inner._variables = self._variables | dict(zip(map(fold, names), values, strict=False))
        return inner

    def _each(self, function: str, items: Value, each: Node) -> Value:
        sheet = ItemSheet(self.sheet, as_list(self.sheet, items))
        inner = self._within(sheet, each.names, [sheet.item, sheet.position])
        return sheet.applied(function, (inner.condition if function == "list_filter" else inner.value)(each.args[0]))

    def _reduced(self, items: Value, each: Node, first: list[Value]) -> Value:
        """DuckDB casts each result to the items' type, and would round. So the items take the result's type first."""
        if len(each.names) != 2:
            raise ExpressionError("The lambda of list_reduce takes two names: the result so far, and the next item.")
        items = as_list(self.sheet, items)
        if first:
            items = apply_function(
                self.reader, "list_concat", [apply_function(self.reader, "list_value", first), items]
            )
        items = self.sheet.shared(items)
        items = derived(f"CASE WHEN length({items.sql}) > 0 THEN {items.sql} END", items.type, items)
        for _ in range(3):
            sheet = ItemSheet(self.sheet, items)
            so_far = sheet.another_item()
            body = self._within(sheet, each.names, [so_far, sheet.item]).value(each.args[0])
            if body.type == item_type(items):
                return sheet.applied("list_reduce", body, (so_far, sheet.item))
            items = cast(self.reader, items, f"{body.type}[]")
        raise ExpressionError("The result of list_reduce keeps gaining digits.", "Use round in its lambda.")

    def _lookup_lacks(self, node: Node, name: str) -> bool:
        """Whether `node` is a record of a lookup whose source leaves out empty fields, and none has this one."""
        if not node.retrieves or node.name == "retrieve_all":
            return False
        lookup = self._scope.lookups.get(fold(self.value(node.args[0]).constant or ""))
        return bool(lookup and lookup.sparse and not lookup.table.find(name))

    def _retrieve(self, node: Node) -> Value:
        alias, wanted = self.value(node.args[0]).constant or "", node.args[1]
        values = dict(zip(wanted.names, map(self.value, wanted.args), strict=True))
        if fold(alias) not in self._scope.lookups:
            raise ExpressionError(f'No lookup has the alias "{alias}".')
        return self.joins.retrieve(self.reader, node.name, self._scope.lookups[fold(alias)], values)


def _factors(node: Node) -> list[tuple[str, Node]]:
    """A chain of * and /, as each part with the operator before it."""
    if node.kind != "call" or node.name not in ("*", "/"):
        return [("*", node)]
    left, right = node.args
    return [*_factors(left), *(_factors(right) if node.name == "*" else [("/", right)])]
