"""Each SQL engine's syntax for columns and constants, chosen so that comparisons are exact."""

from abc import ABC, abstractmethod
from datetime import date, datetime, timedelta
from functools import cache
from math import inf, isinf
from typing import Any

from sapwood._common.extras import import_extra
from sapwood._data.float32 import find_rounding_limit
from sapwood._data.schema import Kind
from sapwood._describe.column import TIME_KINDS, ColumnFormatter

# SQLite and DuckDB reject an expression of depth 1,000, such as a sum of 1,000 terms.
MAX_TERMS = 900
MAX_CHARACTERS = 50_000_000
_MAX_ARGUMENTS = 100  # SQLite allows a function 127.

Product = tuple[tuple[int, ...], float]  # Indices into the factors, and a constant factor.


def check_length(n_characters: int) -> None:
    """Raise ValueError if the SQL for fractional routing exceeds MAX_CHARACTERS."""
    if n_characters > MAX_CHARACTERS:
        raise ValueError(
            f"The SQL for this tree's fractional rows would exceed {MAX_CHARACTERS:,} characters."
        )


class Dialect(ABC):
    """The syntax that most engines share."""

    name: str
    greatest, least = "GREATEST", "LEAST"
    true, false = "TRUE", "FALSE"
    boolean_type = "FLOAT8"  # Booleans are cast to it, so that 0, 1 and NaN are accepted too.
    bytes_type, bytes_format = "BLOB", "FROM_HEX('{}')"
    ignores_case = True  # Even in a quoted name.

    def __init__(self) -> None:
        sqlglot = import_extra("sqlglot", "sql")
        self._expressions = sqlglot.exp
        self._generator = sqlglot.Dialect.get_or_raise(self.name).generator()
        self._cached_read_level = cache(self._read_level)
        self.quote_text = cache(self._quote_text)

    def quote_identifier(self, name: str) -> str:
        """Quote a column's name."""
        if not name or "\0" in name:
            raise ValueError(f"SQL cannot name the column {name!r}.")
        return str(self._generator.sql(self._expressions.to_identifier(name, quoted=True)))

    def _quote_text(self, value: str) -> str:
        """Quote a string."""
        if "\0" in value:
            raise ValueError(f"SQL cannot express the NUL character in {value!r}.")
        return str(self._generator.sql(self._expressions.Literal.string(value)))

    def format_float(self, value: float) -> str:
        """Format a float; a bare literal would be parsed as a decimal."""
        return f"'{value!r}'::FLOAT8"

    def format_constant(self, value: Any) -> str:
        """Format a level or a class as a literal."""
        if isinstance(value, bool):
            return self.true if value else self.false
        if isinstance(value, int):
            return str(value)
        if isinstance(value, float):
            return self.format_float(value)
        if isinstance(value, str):
            return self.quote_text(value)
        if isinstance(value, date):
            return self._format_timestamp(value)
        if isinstance(value, timedelta):
            return self._format_duration(value)
        raise ValueError(f"SQL cannot express the {type(value).__name__} {value!r}.")

    def _format_duration(self, value: timedelta) -> str:
        return f"INTERVAL '{value.days} days {value.seconds} seconds {value.microseconds} us'"

    def _format_timestamp(self, value: date) -> str:
        if not isinstance(value, datetime):
            return f"DATE '{value}'"
        return f"{'TIMESTAMPTZ' if value.tzinfo else 'TIMESTAMP'} '{value}'"

    def format_membership(self, column: ColumnFormatter, levels: list[Any]) -> str:
        """Return a predicate that `column` equals one of `levels`."""
        if column.kind is Kind.BOOLEAN:
            levels = list(map(int, levels))
        if column.matches_as_float32:
            value = self.read_numeric(column)
            lows, highs = (find_rounding_limit(levels, end).tolist() for end in (-inf, inf))
            bounds = zip(map(self.format_float, lows), map(self.format_float, highs), strict=True)
            cases = (f"WHEN {value} BETWEEN {a} AND {b} THEN {self.true}" for a, b in bounds)
            return f"CASE {' '.join(cases)} ELSE {self.false} END"
        literals = map(self._format_bytes if column.is_binary else self.format_constant, levels)
        return f"{self._cached_read_level(column)} IN ({', '.join(literals)})"

    def _format_bytes(self, level: str) -> str:
        """Format a level that was decoded from bytes."""
        if "\\x" in level:  # Ambiguous: literal text, or the escape of a non-UTF-8 byte.
            raise ValueError(f"SQL cannot express the bytes level {level!r}: it is not UTF-8 text.")
        return self.bytes_format.format(level.encode().hex())

    def _read_level(self, column: ColumnFormatter) -> str:
        """Read a column for comparison with its levels."""
        name, levels = self.quote_identifier(column.name), column.levels or ()
        if column.kind is Kind.BOOLEAN:
            return self._read_boolean(name)
        n_strings = sum(isinstance(level, str) for level in levels)
        if 0 < n_strings < len(levels):
            raise ValueError(f"SQL cannot express the levels of mixed type in {column.name!r}.")
        if column.is_binary:
            return f"CAST({name} AS {self.bytes_type})"
        return self._read_text(name, levels) if n_strings else name

    def _read_boolean(self, name: str) -> str:
        return f"CAST({name} AS {self.boolean_type})"

    def _read_text(self, name: str, levels: tuple[str, ...]) -> str:
        return f"CAST({name} AS TEXT)"  # Comparing an enum with a non-member raises an error.

    def read_numeric(self, column: ColumnFormatter) -> str:
        """Read a number or a time as the float that the tree compares; NULL if it is missing."""
        name = self.quote_identifier(column.name)
        if column.kind in TIME_KINDS:
            return f"CAST({self._read_microseconds(name)} AS FLOAT8)"
        return f"NULLIF(CAST({name} AS FLOAT8), 'NaN')"  # SQL's NaN exceeds every number.

    @abstractmethod
    def _read_microseconds(self, name: str) -> str:
        """Read a time as microseconds."""

    def format_sum(self, factors: list[str], terms: list[Product]) -> str:
        """Sum the products `terms` from left to right, for use in `format_argmax`."""
        if (depth := len(terms) + max(len(path) for path, _ in terms)) > MAX_TERMS:
            raise ValueError(
                f"{self.name} cannot express fractional rows in a tree this large: its depth plus "
                f"the leaves that hold one class total {depth}, over {MAX_TERMS}."
            )
        check_length(sum(len(factors[k]) for path, _ in terms for k in path))
        products = ([*(factors[k] for k in path), self.format_float(x)] for path, x in terms)
        return "(" + "\n  + ".join(map(" * ".join, products)) + ")"

    def format_argmax(self, factors: list[str], scores: list[str], labels: list[str]) -> str:
        """Select the first of `labels` with the maximum score; `scores` refer to `factors`."""
        if len(labels) == 2:
            return f"CASE WHEN {scores[0]}\n>= {scores[1]}\nTHEN {labels[0]} ELSE {labels[1]} END"
        maxima = scores
        while len(maxima) > 1:
            remainder, group = maxima[_MAX_ARGUMENTS:], maxima[:_MAX_ARGUMENTS]
            maxima = [*remainder, f"{self.greatest}({', '.join(group)})"]
        cases = (f"WHEN {score} THEN {label}" for score, label in zip(scores, labels, strict=True))
        return "\n".join([f"CASE {maxima[0]}", *cases, "END"])


class DuckDB(Dialect):
    """DuckDB 2.0.1 and later; earlier releases misread negative times and durations.

    Its planner takes minutes over a sum of a thousand products, so each factor is computed
    once, into the list `factors`, and the products are data.
    """

    name = "duckdb"

    def _read_microseconds(self, name: str) -> str:
        return f"EPOCH_US({name}) + NANOSECOND({name}) % 1000 / 1000"

    def format_sum(self, factors: list[str], terms: list[Product]) -> str:
        paths, values = [[k + 1 for k in path] for path, _ in terms], [value for _, value in terms]
        fraction = "LIST_REDUCE(LIST_SELECT(factors, path), LAMBDA a, b: a * b)"
        product = f"{fraction} * ('{values}'::FLOAT8[])[leaf]"
        products = f"LIST_TRANSFORM('{paths}'::INT[][],\n  LAMBDA path, leaf: {product})"
        return f"LIST_REDUCE({products}, LAMBDA a, b: a + b)"

    def format_argmax(self, factors: list[str], scores: list[str], labels: list[str]) -> str:
        parts, sums = ",\n  ".join(factors), ",\n  ".join(scores)
        scored = f"LIST_TRANSFORM([[\n  {parts}\n]::FLOAT8[]], LAMBDA factors: [\n  {sums}\n])"
        maxima = f"LIST_TRANSFORM({scored}, LAMBDA s: LIST_POSITION(s, LIST_MAX(s)))[1]"
        return f"[{', '.join(labels)}][{maxima}]"


class Postgres(Dialect):
    """PostgreSQL 14 and later, where `EXTRACT` is exact."""

    name = "postgres"
    boolean_type = "INTEGER"
    bytes_type, bytes_format = "BYTEA", "DECODE('{}', 'hex')"
    ignores_case = False

    def quote_identifier(self, name: str) -> str:
        if len(name.encode()) > 63:
            raise ValueError(f"PostgreSQL cannot name the column {name!r}: it has over 63 bytes.")
        return super().quote_identifier(name)

    def _read_text(self, name: str, levels: tuple[str, ...]) -> str:
        if not any(level.endswith(" ") for level in levels):
            return super()._read_text(name, levels)
        # A cast drops the padding of CHAR(n), which drivers return. CONCAT turns NULL into ''.
        return f"CASE WHEN {name} IS NOT NULL THEN CONCAT({name}) END"

    def _read_microseconds(self, name: str) -> str:
        return f"EXTRACT(EPOCH FROM {name}) * 1000000"


class SQLite(Dialect):
    """SQLite, with dates and times as ISO 8601 text."""

    name = "sqlite"
    greatest, least = "MAX", "MIN"
    true, false = "1", "0"  # A column called "true" would shadow the keyword.
    bytes_format = "X'{}'"

    def quote_identifier(self, name: str) -> str:
        # SQLite reads an unknown name in double quotes as a string, and so would predict
        # silently from a table that lacks the column. In backticks it is an error.
        super().quote_identifier(name)
        return str(self._expressions.to_identifier(name, quoted=True).sql("mysql"))

    def format_float(self, value: float) -> str:
        # SQLite parses some decimals 1 ulp off; scaling an integer by powers of two is exact.
        if isinf(value):
            return "9e999" if value == inf else "(-9e999)"
        numerator, denominator = value.as_integer_ratio()
        if abs(numerator) < 2**32 and denominator <= 2**8:
            return f"({value!r})" if value < 0 else repr(value + 0.0)
        n_zeros = (numerator & -numerator).bit_length() - 1
        operator = " * " if denominator == 1 else " / "
        power = n_zeros if denominator == 1 else denominator.bit_length() - 1
        factors = [2**62] * (power // 62) + [2 ** (power % 62)]
        return f"({operator.join([f'{numerator >> n_zeros}.0', *map(str, factors)])})"

    def _format_timestamp(self, value: date) -> str:
        return f"'{value}'"

    def _format_duration(self, value: timedelta) -> str:
        raise ValueError(f"SQLite has no type for durations, such as {value}.")

    def format_membership(self, column: ColumnFormatter, levels: list[Any]) -> str:
        if not isinstance(levels[0], date):
            return super().format_membership(column, levels)
        # One timestamp has several text representations.
        literals = ", ".join(map(self._read_microseconds, map(self._format_timestamp, levels)))
        return f"{self._read_microseconds(self.quote_identifier(column.name))} IN ({literals})"

    def read_numeric(self, column: ColumnFormatter) -> str:
        name = self.quote_identifier(column.name)
        if column.kind is Kind.DURATION:
            raise ValueError(f"SQLite has no type for the durations in {column.name!r}.")
        if column.kind in TIME_KINDS:
            return f"CAST({self._read_microseconds(name)} AS REAL)"
        return self._read_number(name)

    def _read_number(self, name: str) -> str:
        """Any column can hold text, such as '' from a CSV import. A cast alone makes that 0."""
        return f"CASE CAST({name} AS NUMERIC) WHEN {name} THEN CAST({name} AS REAL) END"

    _read_boolean = _read_number

    def _read_microseconds(self, name: str) -> str:
        # The date functions round to milliseconds, so the fraction is read separately.
        remainder = f"SUBSTR({name}, 20)"
        seconds = f"STRFTIME('%s', SUBSTR({name}, 1, 19) || LTRIM({remainder}, '.0123456789'))"
        return f"{seconds} * 1000000 + ROUND(('0' || {remainder}) * 1e9) / 1000"


DIALECTS: dict[str, type[Dialect]] = {
    "duckdb": DuckDB,
    "postgres": Postgres,
    "postgresql": Postgres,
    "sqlite": SQLite,
}
