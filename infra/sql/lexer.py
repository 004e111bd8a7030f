"""Reads SQL as ClickHouse's own formatter writes it: one line, no comments, one way to quote."""

import re
from collections.abc import Iterator, Mapping

from rollscope.infra.errors import QueryRefused

_STRING = r"'(?:[^'\\]|\\.)*'"
_QUOTED = r"`(?:[^`\\]|\\.)*`"
_TOKEN = re.compile(rf"{_STRING}|(?P<quoted>{_QUOTED})|(?P<word>\w+)", re.DOTALL)
_PARAMETER = re.compile(rf"{_STRING}|{_QUOTED}|\{{(?P<name>\w+):(?P<type>[^}}]+)\}}", re.DOTALL)
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "0": "\0", "b": "\b", "f": "\f"}


def names(sql: str) -> Iterator[tuple[str, str]]:
    """Every word and quoted name outside string literals, each with the character after it."""
    for token in _TOKEN.finditer(sql):
        after = sql[token.end() : token.end() + 1]
        if token["word"]:
            yield token["word"], after
        elif token["quoted"]:
            first, *others = token["quoted"][1:-1].split(".")
            yield from zip([first, *others], [*"." * len(others), after], strict=True)


def _literal(text: str, kind: str) -> str:
    """A parameter arrives as in TabSeparated: escaped, unless it is an array, a tuple or a map."""
    if text == r"\N":
        return "NULL"
    if not kind.lstrip().startswith(("Array", "Tuple", "Map")):
        text = re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), text, flags=re.DOTALL)
    return f"x'{text.encode(errors='replace').hex()}'"  # In hex, no value can end its literal.


def bind(sql: str, parameters: Mapping[str, str]) -> str:
    """Puts values in place of `{name:Type}`, so that what is checked is exactly what runs."""

    def value(found: re.Match[str]) -> str:
        if found["name"] is None:
            return found[0]
        if found["name"] not in parameters:
            raise QueryRefused(
                f"the parameter {found['name']} has no value; send it as param_{found['name']}"
            )
        return (
            f"CAST({_literal(parameters[found['name']], found['type'])}, x'{found['type'].encode().hex()}')"
        )

    return _PARAMETER.sub(value, sql)
