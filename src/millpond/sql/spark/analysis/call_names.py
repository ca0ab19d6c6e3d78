"""How Spark writes a call in the name of a column, given the text of its arguments."""

from __future__ import annotations

from collections.abc import Sequence

_CASTS = "boolean tinyint smallint int bigint float double decimal string binary date timestamp"
VARIABLE = "namedlambdavariable()"

_SECONDS = "yyyy-MM-dd HH:mm:ss"
_BY_VALUE = (
    "lambdafunction((IF(((x IS NULL) AND (x IS NULL)), 0, (IF((x IS NULL), 1, (IF((x IS NULL), -1, "
    "(IF((x < x), -1, (IF((x > x), 1, 0)))))))))), x, x)"
).replace("x", VARIABLE)
# Every parameter, with what Spark fills in for one that is left out.
_DEFAULTS = {
    "round bround": (None, "0"),
    "substr substring": (None, None, "2147483647"),
    "regexp_extract regexp_extract_all locate position percentile": (None, None, "1"),
    "regexp_replace": (None, None, None, "1"),
    "regexp_instr": (None, None, "0"),
    "lpad rpad": (None, None, " "),
    "lag lead": (None, "1", "NULL"),
    "listagg string_agg": (None, "NULL"),
    "from_unixtime to_unix_timestamp": (None, _SECONDS),
    "unix_timestamp": ("current_timestamp()", _SECONDS),
    "sort_array": (None, "true"),
    "months_between": (None, None, "true"),
    "split": (None, None, "-1"),
    "overlay": (None, None, None, "-1"),
    "replace": (None, None, ""),
    "percentile_approx approx_percentile": (None, None, "10000"),
    "ntile": ("1",),
    "make_ym_interval": ("0", "0"),
    "make_dt_interval": ("0", "0", "0", "0.000000"),
    "make_interval try_make_interval": (*"000000", "0.000000"),
    "str_to_map": (None, ",", ":"),
    "mask": (None, "X", "x", "n", "NULL"),
    "hmac": (None, None, "SHA-256"),
    "vector_norm vector_normalize": (None, "2.0"),
    "aggregate reduce": (None, None, None, f"lambdafunction({VARIABLE}, {VARIABLE})"),
    "array_sort": (None, _BY_VALUE),
}
_FILLED = {name: defaults for names, defaults in _DEFAULTS.items() for name in names.split()}
_CAPITALS = """sqrt cbrt exp expm1 log1p log10 log2 sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh
cot sec csc degrees radians signum hypot e pi power rlike regexp regexp_like"""
_SPELLINGS = {name: name.upper() for name in _CAPITALS.split()} | {"array_agg": "collect_list", "random": "rand"}
# By a name, or by a name and the number of arguments.
_FORMS: dict[str | tuple[str, int], str] = {
    **dict.fromkeys(_CASTS.split(), "{0}"),
    **dict.fromkeys(("first", "last", "first_value", "last_value", "any_value"), "{name}({0})"),
    **dict.fromkeys(("to_json", "from_json", "schema_of_json"), "{name}({0})"),
    **{name: f"{name.upper()}()" for name in ("rank", "dense_rank", "percent_rank")},
    **{(name, 1): f"{name.upper()}({{0}})" for name in ("ceil", "floor")},
    **dict.fromkeys([("dateadd", 3), ("date_add", 3)], "timestampadd({0}, {1}, {2})"),
    **dict.fromkeys([("datediff", 3), ("date_diff", 3), ("timediff", 3)], "timestampdiff({0}, {1}, {2})"),
    **dict.fromkeys(("extract", "datepart"), "{name}({0} FROM {1})"),
    "window": "window",
    "session_window": "session_window",
    "current_database": "current_schema()",
    **dict.fromkeys(("from_csv", "to_csv", "schema_of_csv", "from_xml", "approx_count_distinct"), "{name}({0})"),
    **dict.fromkeys(("variant_get", "try_variant_get"), "{name}({0}, {1})"),
    "to_varchar": "to_char({0}, {1})",
    ("time_bucket", 2): "time_bucket({0}, {1}, TIMESTAMP '1970-01-01 00:00:00')",
    "if": "(IF({0}, {1}, {2}))",
    "positive": "(+ {0})",
    "isnull": "({0} IS NULL)",
    "isnotnull": "({0} IS NOT NULL)",
    "ilike": "ilike({0}, {1})",
    "raise_error": "raise_error(USER_RAISED_EXCEPTION, map(errorMessage, {0}))",
    ("assert_true", 1): "assert_true({0}, '{0}' is not true!)",
    ("like", 2): "{0} LIKE {1}",
    ("like", 3): "{0} LIKE {1} ESCAPE '{2}'",
    ("trim", 2): "TRIM(BOTH {0} FROM {1})",
    ("ltrim", 2): "TRIM(LEADING {0} FROM {1})",
    ("rtrim", 2): "TRIM(TRAILING {0} FROM {1})",
    ("log", 1): "LOG(E(), {0})",
    ("log", 2): "LOG({0}, {1})",
    ("dateadd", 2): "date_add({0}, {1})",
    ("instr", 3): "instr({0}, {1}, {2}, 1)",
    ("mode", 2): "mode() WITHIN GROUP (ORDER BY {0} DESC)",
    ("convert_timezone", 2): "convert_timezone(current_timezone(), {0}, {1})",
    ("try_make_timestamp", 7): "try_make_timestamp({0}, {1}, {2}, {3}, {4}, {5})",
}


def call_text(name: str, arguments: Sequence[str]) -> str:
    if form := _FORMS.get((name, len(arguments))) or _FORMS.get(name):
        return form.format(*arguments, "", "", "", name=name)  # The call may be a mistake, with too few.
    filled = [*arguments, *(text or "" for text in _FILLED.get(name, ())[len(arguments) :])]
    return f"{_SPELLINGS.get(name, name)}({', '.join(filled)})"
