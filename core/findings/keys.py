"""Records that left under one key and came back under another."""

from collections.abc import Iterator

from deltadesk.core.cache.encoding import without_slots
from deltadesk.core.cache.keys import key_values
from deltadesk.core.cache.objects import ObjectState
from deltadesk.core.cache.plan import REAL
from deltadesk.core.engine.engine import Engine
from deltadesk.core.errors import counted
from deltadesk.core.findings.pairs import Found, in_words
from deltadesk.core.results import Finding

_SHORTENED = "regexp_matches(key, 'E\\+|0{6}\"?$')"


def rekeyed_pairs(engine: Engine, changes: str, state: ObjectState) -> str:
    """A table (old_key, new_key, position, old_position, before, after, same) of the deletes that are also inserts.

    Either they are the `same` but for the key, or the keys differ only as a spreadsheet would change them. Records
    that could be paired in more than one way are not.
    """
    aside = state.slots(state.key) | state.slots(state.ignore)

    def side(engine: Engine, operation: str, data: str) -> str:
        rest = f"nullif({without_slots(data, aside)}, '')"
        text = r"""regexp_replace(key, '(^|,)[A-Z](\d)', '\1\2', 'g')"""
        number = f"""try_cast(replace(trim({text}, '"'), ',', '.') AS DOUBLE)"""
        plain = rf"ltrim(regexp_replace(lower({text}), '[^a-z0-9]', '', 'g'), '0')"
        shortened = f"""{number} BETWEEN 1e11 AND 1e100 AND {"true" if operation == "delete" else _SHORTENED}"""
        loose = f"if({shortened}, printf('%.5e', {number}), {plain})"
        return engine.table(f"""
            SELECT key, position, {data} AS data, {rest} AS rest, nullif({loose}, '') AS loose
            FROM {changes} WHERE operation = '{operation}' AND {REAL}""")

    with engine.meanwhile(lambda second: side(second, "insert", "after")) as inserts:
        gone, came = side(engine, "delete", "before"), inserts.result()

    def matched(column: str, old: str, new: str) -> str:
        return f"""
            SELECT old.key AS old_key, new.key AS new_key, new.position, old.position AS old_position,
                   old.data AS before, new.data AS after, {column == "rest"} AS same
            FROM (FROM {old} QUALIFY count(*) OVER (PARTITION BY {column}) = 1) old
            JOIN (FROM {new} QUALIFY count(*) OVER (PARTITION BY {column}) = 1) new USING ({column})"""

    pairs = engine.table(matched("rest", gone, came))
    left = f"(FROM {gone} WHERE key NOT IN (SELECT old_key FROM {pairs}))"
    engine.execute(
        f"INSERT INTO {pairs} {matched('loose', left, f'(FROM {came} WHERE key NOT IN (SELECT new_key FROM {pairs}))')}"
    )
    return pairs


def new_keys(engine: Engine, rekeyed: str, state: ObjectState, explained: str) -> Iterator[Found]:
    """`explained` is a query for the positions of those whose key is damaged."""
    for same, rest in ((True, ("is otherwise the same", "are otherwise the same")), (False, ("other changes",) * 2)):
        own = f"(FROM {rekeyed} WHERE same = {same} AND position NOT IN ({explained}))"
        count, first, old, new = engine.row(
            f"SELECT count(*), min(position), arg_min(old_key, position), arg_min(new_key, position) FROM {own}"
        )
        if not count:
            continue
        key = f"{'new' if same else 'respelt'} {in_words(state.key)}"
        said = f"{counted(count, 'record has', 'records have')} a {key} and {rest[count > 1]}"
        was, now = ("/".join(part or "" for part in key_values(one, state.key).values())[:60] for one in (old, new))
        hidden = any(state.fields[slot].sensitive for slot in state.slots(state.key))
        sentence = f"{said}." if hidden else f"{said}: {was} is now {now}{', for example' * (count > 1)}."
        finding = Finding(f"rekeyed//{first}", "rekeyed", None, count, sentence, brief=f"{said}.")
        yield Found(finding, f"SELECT unnest([position, old_position]) AS position FROM {own}")
