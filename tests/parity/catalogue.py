"""The CEL texts that random topologies use, by the type of value they take.

tests/java/parity/Catalogue.java has an independent Java function for each, and fails on a text that it lacks.
"""

from enum import Enum

from tests.parity.case import Json


class Type(Enum):
    SCALAR = "a string or an integer"
    ROW = "an object with a key-like `g` that may be null or absent, an integer `n` and a string `t`"


SCALAR, ROW = Type.SCALAR, Type.ROW


def _trace(text: str) -> str:
    """Keeps the end of a text, so that chained aggregations show their order without growing for ever."""
    return f"cel.bind(s, {text}, s.substring(math.greatest(0, size(s) - 40)))"


NOT_NULL = "value != null"
HAS_KEY = "key != null"
NOT_ZERO = "string(value) != '0'"
PREDICATES = {
    SCALAR: [
        "key != 'b'",
        NOT_NULL,
        "string(value).contains('1')",
        "size(string(value)) % 3 != 0",
        "value == null || !string(value).endsWith('2')",
    ],
    ROW: ["key != 'b'", NOT_NULL, "value.n % 3 != 0", "value == null || value.g != 'a'"],
}
WINDOW_PREDICATE = "window.start % 3 != 1"

_ANY_KEYS = ["key", "'a'", "key == 'a' ? 'b' : 'a'"]
KEYS = {
    SCALAR: [
        *_ANY_KEYS,
        *2 * ["['a', 'b', 'ab'][size(string(value)) % 3]"],
        *2 * ["string(value).endsWith('1') ? 'b' : string(value).endsWith('2') ? null : 'a'"],
    ],
    ROW: [*_ANY_KEYS, *3 * ["value.g"], "value.n % 2"],
}
WINDOW_KEY = "window.start % 2 == 0 ? key : 'ab'"
KEY_LIST = "['b', 'a']"

TO_ROW = "{'g': key == 'a' ? 'b' : 'a', 'n': size(string(value)), 't': string(value)}"
# Each with the type that it gives.
MAPPERS = {
    SCALAR: [
        ("string(value) + 'x'", SCALAR),
        ("size(string(value))", SCALAR),
        ("string(value).endsWith('3') ? null : value", SCALAR),
        ("value == null ? 'none' : value", SCALAR),
        (TO_ROW, ROW),
    ],
    ROW: [("value.t", SCALAR), ("value.n", SCALAR), ("value.g", SCALAR), ("value.n == 4 ? null : value", ROW)],
}
WINDOW_MAPPER = "string(value) + '@' + string(window.end)"
CONVERSIONS = {(SCALAR, ROW): TO_ROW, (ROW, SCALAR): "value.t"}
SETTERS: list[Json] = [{"n": "value.n + 1"}, {"t": "value.t + 's'", "g": "key"}]
LISTS = {
    SCALAR: ["[value, null]", "[value, string(value) + 'y']", "string(value).endsWith('1') ? [] : [value]"],
    ROW: ["[value, null]", "value.n > 5 ? [value, value] : [value]"],
}
TIMESTAMPS = ["timestamp + 3", "timestamp / 4 * 4"]
ROW_TIMESTAMP = "value == null ? timestamp : timestamp + value.n"

_ADD, _SUBTRACT = (_trace(f"string(acc) + '{sign}' + (value == null ? '_' : string(value))") for sign in "+-")
TRACE = {"init": "'0'", "add": _ADD, "subtract": _SUBTRACT, "merge": _trace("string(left) + '|' + string(right)")}
SUM = {
    "init": "0",
    "add": "acc + (value == null ? 100 : value.n)",
    "subtract": "acc - value.n",
    "merge": "left + right",
}
DELETING = {
    "init": "0",
    "add": "acc >= 2 ? null : acc + 1",
    "subtract": "acc <= 1 ? null : acc - 1",
    "merge": "left + right",
}
# All give a scalar.
AGGREGATORS = {SCALAR: [TRACE, TRACE, TRACE, DELETING], ROW: [SUM, SUM, SUM, DELETING]}
# All keep the type.
_LATEST = {"add": "value", "subtract": "acc"}
REDUCERS = {SCALAR: [_LATEST, *3 * [{"add": _ADD, "subtract": _SUBTRACT}]], ROW: [_LATEST]}
# All take a row and give one.
FIELDS: list[Json] = [
    {"n": {"sum": "value.n"}, "t": {"max": "value.t"}, "g": {"min": "value.g"}},
    {"n": {"count": {}}, "t": {"min": "value.t"}, "most": {"max": "value.n"}},
]

KEYED_JOINER = "key == 'a' ? left : right"


def joiners(left: Type, right: Type) -> list[tuple[str, Type]]:
    """Each with the type that it gives. Most show both sides; `left` and `right` alone can give a null."""
    texts = {SCALAR: "string({})", ROW: "{}.t"}
    one, other = texts[left].format("left"), texts[right].format("right")
    both = f"(left == null ? '_' : {one}) + '&' + (right == null ? '_' : {other})"
    return [*8 * [(both, SCALAR)], ("left", left), ("right", right)]
