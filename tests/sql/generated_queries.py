"""Random queries over the sample table, composed of windows, groups, subqueries, joins and expressions that can fail.

Each part is a query with the columns `n`, which is unique, and `k`, `v`, `m` and `s`. The expressions could fail for
other rows, but do not for these, so that both engines have one right answer.
"""

import re

# In a form, <kind> stands for another expression of that kind.
FORMS = {
    "key": """k; k % 2; cast(cast(k as string) as int); coalesce(k, 0) + 1; 10 div (abs(k) + 1); int(m) % 3;
        length(s) % 3""",
    "int": """v; k; 2; <key>; <int> + <int>; abs(<int>) % 7; cast(<decimal> as int) % 100; if(<bool>, <int>, <int>);
        element_at(array(<int>, 1), 1); try_cast(s as int); nullif(<int>, <int>)""",
    "decimal": "m; m / 3; m * <int>; m / (abs(<int>) + 1); cast(cast(m as string) as decimal(12,3)); round(m, 1)",
    "text": """s; cast(<int> as string); upper(<text>); cast(<decimal> as string); lpad(<text>, 3, '*');
        string(to_date(concat('2024-01-0', 1 + pmod(<int>, 9)), 'yyyy-MM-dd'))""",
    "bool": "<int> < <int>; <decimal> > <int>; <text> like '%1%'; <int> in (1, <int>); v is null; <bool> or <bool>",
}
_SUM = "cast(sum(<decimal>) as decimal(20,2))"
STEPS = f"""
    select n, k, <int> v, m, <text> s from (<query>) where <bool> or n % 3 > 0;
    select n, k, row_number() over (partition by <key> order by <decimal> desc, <text>, n) v, m, s from (<query>);
    select n, k, rank() over (order by <int> nulls last) v, cast(sum(<decimal>) over (partition by <key> order by n
        rows 2 preceding) as decimal(20,2)) m, lag(<text>, 1, '') over (order by <key>, n) s from (<query>);
    select n, k, int(count(*) over (order by <key> range between 1 preceding and current row)) v, m, s from (<query>)
        qualify row_number() over (partition by <key> order by <int>, n) < 9;
    select min(n) n, <key> k, int(count(distinct <int>)) v, {_SUM} m, max(<text>) s from (<query>) group by 2;
    select min(n) n, max(k) k, rank() over (order by sum(<decimal>)) v, {_SUM} m, <text> s from (<query>) group by all
        having count(*) > 0;
    select row_number() over (order by grouping_id(), k, s) n, k, int(max(<int>) filter (where <bool>)) v,
        cast(avg(<decimal>) as decimal(20,2)) m, s from (<query>) group by rollup(k, s);
    select n, k, v + coalesce((select max(<int>) from base where base.k = q.k), 0) v, m, s from (<query>) q;
    select n, k, v, cast(m / (select count(*) + 1 from base where <bool>) as decimal(20,2)) m,
        lpad(string((select min(<int>) from base)), 2, s) s from (<query>);
    select * from (<query>) q where <int> in (select <int> from base where base.k = q.k) or n % 2 = 0;
    select * from (<query>) q where (<key>, v) not in (select <key>, <int> from base where base.n = q.n);
    select * from (<query>) q where not exists (select 1 from base where base.n = q.n + 1 and <bool>);
    select n, k, coalesce(w, v) v, m, s from (<query>) left join (select <key> j, max(<int>) w from base group by 1)
        on j = <key> and (w > <int> or <bool>);
    select n, k, v, m, s from (<query>) left anti join (select n z, <int> w from (<query>)) on z = n and w > <int>;
    select n, k, w v, m, s from (<query>), lateral (select <int> w);
    select n * 2 + p n, k, e v, m, s from (<query>) lateral view posexplode(array(<int>, <key>)) x as p, e;
    select n * 2 n, k, v, m, s from (<query>) union all select n * 2 + 1, <key>, <int>, m, <text> from (<query>);
    select * from (<query>) order by <decimal> desc, <text>, n limit 15
"""
_BASE = "with base as (select id n, j k, i v, least(m, 1000) m, u s from t)"
_HOLE = re.compile(r"<([a-z]+)>")


def query(random):
    return f"{_BASE} {_filled(random, 'query', 3)}"


def _filled(random, kind, depth):
    if kind == "query" and not depth:
        return "select * from base"
    forms = [" ".join(form.split()) for form in (STEPS if kind == "query" else FORMS[kind]).split(";")]
    form = random.choice([form for form in forms if depth or not _HOLE.search(form)])

    def fill(hole):
        if hole[1] == "query":
            return _filled(random, "query", random.randrange(depth))
        return _filled(random, hole[1], 2 if kind == "query" else depth - 1)

    filled = _HOLE.sub(fill, form)
    # A bare number would be a position in ORDER BY.
    return filled if kind == "query" else f"({filled}{' + 0' * filled.isdecimal()})"
