"""The wording of what the native schema refuses, and of what it warns of."""

_COLUMN = "{whose} column {name!r}"
_WORDING = {
    "number": _COLUMN + " holds {found:g}; expected finite numbers within ±{limit:g}",
    "array number": "{whose} contains {found:g}; expected finite numbers within ±{limit:g}",
    "vector number": _COLUMN + " holds a vector with {found:g} in it; expected finite numbers, "
    "or None for the whole vector",
    "nested list": _COLUMN + " holds a list of lists; expected a flat list of texts, numbers "
    "or dicts",
    "key": "{whose} has a column named {name}; expected text or an integer",
    "an array": "{whose} is an array; expected named columns, like those learned from",
    "not an array": "{whose} has named columns; expected an array of {limit:.0f} numbers, like "
    "those learned from",
    "array width": "{whose} has {found:.0f} values; expected {limit:.0f}",
    "position": "categorical holds {name!r}; expected positions below {limit:.0f}, since the "
    "context is an array",
    "nesting": _COLUMN + " is nested too deeply; expected at most {limit:,.0f} levels",
    "name": _COLUMN + " has too long a name; expected at most {limit:,.0f} bytes",
    "keys": "{whose} has too many keys; expected at most {limit:,.0f}",
    "tags": "{whose} has too many tags; expected at most {limit:,.0f}",
    "vector": _COLUMN + " holds {found:,.0f} values; expected at most {limit:,.0f}",
    "numbers": "{whose} holds too many numbers; expected at most {limit:,.0f}",
    "text": "{whose} holds too much text; expected at most {limit:,.0f} bytes",
    "words": "{whose} holds too many words; expected at most {limit:,.0f}",
    "not text": _COLUMN
    + " holds a date or a time; expected free text, since it is listed in text=",
    "crosses": "the context and an item make {found:,.0f} crosses; expected at most {limit:,.0f}. "
    "Each category, tag or number of one meets each of the other's: list long texts in text=, and "
    "give many numbers as one vector",
    "request": "the items have too many values between them; expected at most {limit:,.0f}",
    "features": "{whose} encodes to {found:,.0f} features; expected at most {limit:,.0f}, "
    "which is all that fit with so many actions. Drop columns",
}
_WARNINGS = {
    "mixed": _COLUMN + " holds both numbers and text. Both are learned, the numbers as numbers and "
    "the text as categories. Send None for a missing value, or list the column in `categorical` if "
    "its numbers are categories",
    "unrelated": "{whose} has none of the columns that the agent has learned from. It is taken as "
    "empty: check names such as {name!r}",
    "length": _COLUMN + " holds a vector of a new length. It adds nothing until it is learned",
    "no room": _COLUMN + " is not learned, since the agent has no room for more features. Drop "
    "columns or lower max_categories, and send keys that are data, such as identifiers, as tags",
}
_WRONG_TYPES = {"nested list", "key", "an array", "not an array", "not text"}
_LONGEST_NAME = 80


def worded(kind: str, name: str | int, found: float, limit: float, whose: str) -> Exception:
    if isinstance(name, str) and len(name) > _LONGEST_NAME:
        name = name[:_LONGEST_NAME] + "…"
    if kind in _WARNINGS:
        return UserWarning(_WARNINGS[kind].format(name=name, whose=whose))
    message = _WORDING[kind].format(name=name, found=found, limit=limit, whose=whose)
    return (TypeError if kind in _WRONG_TYPES else ValueError)(message)
