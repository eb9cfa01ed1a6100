"""Functions of lists, and values worked out for each item of one."""

from collections.abc import Sequence
from dataclasses import replace

from deltadesk.core.engine.cell_sql import text_of
from deltadesk.core.engine.expression_nested import as_list, from_sort_key, item_type, sort_key
from deltadesk.core.engine.expression_reading import Reader
from deltadesk.core.engine.expression_sheet import Value, derived
from deltadesk.core.engine.readings import PLAIN_NUMBER, matches

_SEARCHES = ("list_contains", "list_position")
_SET_FUNCTIONS = ("list_has_any", "list_has_all", "list_intersect")
_OF_NUMBERS = ("list_sum", "list_median", "list_product")
_LONGEST_RANGE = 100_000


def list_function(reader: Reader, name: str, values: Sequence[Value]) -> Value | None:
    """None for a function that needs no more care than others. The arguments have been read as its signature says."""
    sheet = reader.sheet
    if name in _SEARCHES:
        return _search(reader, name, *values)
    if name in _SET_FUNCTIONS:
        found = sheet.call(name, reader.alike(values))
        return _sorted(reader, found) if found.kind == "list" else found
    if name in _OF_NUMBERS:
        return sheet.call(name, [reader.each(values[0], Reader.number)])
    if name in ("list_sort", "list_min", "list_max") and item_type(values[0]) == "JSON":
        return _in_mixed_order(reader, name, values)
    match name:
        case "list_concat":
            return sheet.call(name, reader.alike(values))
        case "list_distinct":  # Without an order the same record could look changed from one run to the next.
            return _sorted(reader, sheet.call(name, values))
        case "array_to_string":
            return sheet.call(name, [_texts(reader, values[0]), values[1]])
        case "list_min" | "list_max":
            return _extreme(reader, name, sheet.shared(values[0]))
        case "range" | "generate_series":
            return _range(reader, name, [sheet.shared(value) for value in values])
    return None


def length(reader: Reader, value: Value) -> Value:
    value = reader.sheet.shared(value)
    sql = f"length({(value if value.kind == 'list' else reader.text(value)).sql})"
    if value.type == "JSON":
        sql = f"if(starts_with({value.sql}::VARCHAR, '['), json_array_length({value.sql})::BIGINT, {sql})"
    return derived(sql, "BIGINT", value)


def contains(reader: Reader, whole: Value, part: Value) -> Value:
    """An item of a list, or a part of a text. A mixed value may be either."""
    sheet = reader.sheet
    if whole.kind == "list":
        return _search(reader, "list_contains", whole, part)
    whole, part = sheet.shared(whole), sheet.shared(part)
    in_text = sheet.call("contains", [reader.text(whole), reader.text(part)])
    if whole.type != "JSON":
        return in_text
    is_list = f"starts_with({whole.sql}::VARCHAR, '[')"
    with sheet.only_where(is_list):
        in_list = _search(reader, "list_contains", as_list(sheet, whole), part)
    return replace(in_text, sql=f"if({is_list}, {in_list.sql}, {in_text.sql})")


def cast_items(reader: Reader, value: Value) -> Value:
    """As a list, also if it is text such as `[1, 2]`."""
    if value.kind == "text":
        return reader.sheet.attempt(f"({value.sql})::VARCHAR[]", "CAST", "The value is not a list", value)
    return as_list(reader.sheet, value)


def _search(reader: Reader, name: str, items: Value, value: Value) -> Value:
    if item_type(items) != value.type or value.type == "JSON":  # They match by their text, as in a lookup.
        items, value = _texts(reader, items), reader.text(value)
    return reader.sheet.call(name, [items, value])


def _texts(reader: Reader, items: Value) -> Value:
    item = reader.sheet.engine.name("item")
    return derived(f"list_transform({items.sql}, lambda {item}: {text_of(item, item_type(items))})", "VARCHAR[]", items)


def _sorted(reader: Reader, items: Value) -> Value:
    return list_function(reader, "list_sort", [items]) or reader.sheet.call("list_sort", [items])


def _in_mixed_order(reader: Reader, name: str, values: Sequence[Value]) -> Value:
    item = reader.sheet.engine.name("item")
    keys = derived(f"list_transform({values[0].sql}, lambda {item}: {sort_key(item)})", "", values[0])
    found = reader.sheet.call(name, [keys, *values[1:]])
    if name != "list_sort":
        return derived(from_sort_key(found.sql), "JSON", found)
    return derived(f"list_transform({found.sql}, lambda {item}: {from_sort_key(item)})", "JSON[]", found)


def _extreme(reader: Reader, name: str, items: Value) -> Value:
    """A lookup's numbers are often text, of which 9 is more than 10."""
    sheet = reader.sheet
    if item_type(items) != "VARCHAR" or items.plain_text:
        return sheet.call(name, [items])
    found, item = sheet.shared(sheet.call(name, [items])), sheet.engine.name("item")
    numbers = f"list_bool_and(list_transform({items.sql}, lambda {item}: {matches(item, PLAIN_NUMBER)}))"
    differs = f"try_cast({found.sql} AS DOUBLE) <> {name}(try_cast({items.sql} AS DOUBLE[]))"
    cause = f"{name} compares these numbers as text, which gives another order. Put ::NUMERIC[] after the list"
    sheet.fault(f"CASE WHEN {numbers} THEN {differs} END", cause, items)
    return found


def _range(reader: Reader, name: str, ends: list[Value]) -> Value:
    size = f"abs({ends[0].sql}::BIGINT - {ends[1].sql if ends[1:] else 0})"
    reader.sheet.fault(f"{size} > {_LONGEST_RANGE}", f"{name} would span over {_LONGEST_RANGE:,} numbers", ends[-1])
    ends[0] = replace(ends[0], sql=f"CASE WHEN {size} <= {_LONGEST_RANGE} THEN {ends[0].sql} END")
    return reader.sheet.call(name, ends)
