"""The table `t` that the cases read: in each column, the values at which engines tend to disagree."""

ROWS = 24

# Each column's type and values. A short list starts again, so that its values meet different neighbours.
COLUMNS = {
    "g": ("string", "'a'; 'b'; 'a'; NULL; 'é'"),
    "i": ("int", "1; -1; 0; NULL; 2; 7; -3; 3; 10; -12; 5"),
    "j": ("int", "2; 0; -2; 1; 3; NULL; -1"),
    "big": ("int", "2147483647; -2147483648; 128; -129; 65536; NULL; 1250; -1350; 0"),
    "l": ("bigint", "9223372036854775807; -9223372036854775808; 1700000000; -1; 0; NULL; 4294967296; 25"),
    "y": ("tinyint", "127; -128; 0; NULL; 5; -7"),
    "d": ("double", "2.5; -2.5; 0; 1.005; NULL; 2.675; 0.1; -0.4; 123456.789; 3.5; 100; 0.00045; 1e7"),
    "x": ("double", "'NaN'; 'Infinity'; '-Infinity'; '-0.0'; 1e300; 1e-300; NULL; 1; -1; 12345678.9; 3e9; 1.5e-5"),
    "f": ("float", "0.1; -2.5; 1e10; NULL; 16777216; 0; 3.14159"),
    "m": ("decimal(10,2)", "1.25; -1.35; 0; NULL; 99999999.99; 0.05; -0.5; 100; 2.5; 15"),
    "w": (
        "decimal(38,18)",
        "'1.5'; '-0.000000000000000001'; '12345678901234567890.123456789012345678'; NULL; 3; 0; '-250.125'",
    ),
    "b": ("boolean", "true; false; NULL; true"),
    "s": (
        "string",
        r"""'hello world'; ''; NULL; 'Zürich'; '  padded  '; 'a,b,,c,'; 'straße'; '😀 a😀'; 'ABC abc 123'; 'a_b%c\\d';
        'é'; 'line\nbreak\n'; 'ΟΔΟΣ İz'; 'it\'s "q"'; 'aaa'; 'k:1,l:2,m'; 'x=1&y=%C3%A9+z'; '\tTab-tab.$1'; 'Robert'""",
    ),
    "u": ("string", "'l'; 'a'; ''; ','; NULL; 'aa'; 'ü'"),
    "n": (
        "string",
        r"""'1'; '-42'; ' 7 '; '1.5'; '-0.9'; '1e2'; ''; 'abc'; NULL; '+3'; '007'; '2147483648'; '1_0'; '0x10';
        '.5'; '5.';
        'NaN'; '-inf'; '1d'; 'true'; '\t8\n'; '1,000'; 'N'; '12.345'""",
    ),
    "tx": (
        "string",
        """'2024-02-29'; '2023-02-29'; '2024-1-5'; '2024'; '2024-03'; '2024-03-31 02:30:00'; '2024-10-27 02:30:00';
        '2024-01-02T03:04:05Z'; '2024-01-02 03:04:05.123456789'; '2024-01-02T03:04:05+02:00'; ' 2024-06-01 '; NULL; '';
        '01/02/2024'; '2024-01-02 3:4'; '2024-01-02 24:00:00'; '2024-01-02 10:00:00 Asia/Tokyo'; '20240102';
        '1969-12-31 23:59:59.5';
        '2024-01-02 junk'; '2024-01-02T03:04:05.120-0530'; '15 Jan 2024 03:04 PM'; '31.12.99'; '2024-01-02 03'""",
    ),
    "js": (
        "string",
        r"""'{"a":1,"b":"x"}'; '{"a":"1","b":2}'; '{"a":1.50,"b":null}'; '{"a":{"c":[1,2.0,{"d":"é"}]},"b":true}';
        NULL; '';
        'null'; '[{"a":1},{"a":2,"b":"y"}]'; '{"a":1,}'; '{\'a\':2}'; '{"a":3} tail'; '{"a":[1,null,3]}';
        '{"A":1}'; '[1,2]';
        '{"a":3000000000,"b":1e10}'; '{"a": "2024-01-02", "b": { "k" : 1.10 }}'; '{"a":1'; '{}'; '[]'; '"text"';
        '{"a":[1,"x"],"b":"q\\"\\u00e9\\n"}'; '{"a":[[1,2],[3]]}'; '{"a":"NaN","b":"2024-01-02T03:04:05+01:00"}';
        '{"a":1,"a":2}'""",
    ),
    "dt": (
        "date",
        "'2024-02-29'; '2023-12-31'; '1969-12-31'; NULL; '2021-01-03'; '2024-01-31'; '1999-03-15'; '2024-03-31'",
    ),
    "dt2": ("date", "'2024-01-31'; '2020-02-29'; '2024-04-30'; '2023-12-31'; NULL"),
    "ts": (
        "timestamp",
        """'2024-01-02 03:04:05.123456Z'; '1969-12-31 23:59:59.5Z'; NULL; '2024-10-27 00:30:00Z';
        '2024-10-27 01:30:00Z';
        '2024-03-30 01:30:00Z'; '2023-12-31 23:00:00Z'; '2024-02-29 12:00:00Z'; '2000-07-15 18:45:09.01Z'""",
    ),
    "ts2": (
        "timestamp",
        "'2024-03-31 12:00:00Z'; '2024-01-31 03:04:06Z'; '1970-01-01 00:00:00Z'; NULL; '2024-10-28 00:30:00Z'",
    ),
    "ntz": ("timestamp_ntz", "'2024-03-31 02:30:00'; '2024-10-27 02:30:00'; NULL; '1960-05-06 07:08:09.5'"),
    "bin": ("binary", "X'616263'; X''; NULL; X'C3A9'; X'00017F20'"),
    "a": (
        "array<int>",
        "array(1, 2, 3); array(); NULL; array(3, NULL, 1, 3); array(NULL); array(-1); array(2, 2, 7, 0)",
    ),
    "a2": ("array<int>", "array(3, 4); array(NULL, 1); array(); NULL; array(1, 2, 3)"),
    "sa": ("array<string>", "array('b', 'a'); array(); array('é', NULL, '', 'Z'); NULL; array(NULL); array('l')"),
    "mp": ("map<string,int>", "map('a', 1, 'l', 2); map(); NULL; map('b', NULL, 'a', -1); map('é', 3)"),
    "st": ("struct<p:int,q:string>", "struct(1, 'a'); struct(NULL, 'b'); NULL; struct(1, NULL); struct(-2, 'é')"),
    "sts": (
        "array<struct<p:int,q:string>>",
        "array(struct(2, 'a'), struct(NULL, 'b')); array(); NULL; array(NULL, struct(1, 'c'))",
    ),
}


def _row(number):
    cells = [f"{number}"]
    for type_, text in COLUMNS.values():
        values = text.split(";")
        cells.append(f"CAST({values[number % len(values)].strip()} AS {type_})")
    return f"({', '.join(cells)})"


SAMPLE = f"SELECT * FROM VALUES {', '.join(map(_row, range(ROWS)))} AS t(id, {', '.join(COLUMNS)})"
