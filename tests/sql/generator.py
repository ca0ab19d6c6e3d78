"""Random expressions over the sample table, built from typed forms. Few of them can fail, so few queries test many."""

import re

# In a form, <kind> stands for another expression of that kind.
FORMS = {
    "int": r"""
        i; j; y; 0; 3; -2; size(<array>); length(<text>); <int> + <int>; <int> - <int>; <int> % 5; -(<int>);
        abs(<int>); pmod(<int>, 3); coalesce(<int>, <int>); if(<bool>, <int>, <int>); try_cast(<text> as tinyint);
        instr(<text>, <text>); get(<array>, <int>); month(<date>); hour(<time>); datediff(<date>, <date>) % 50;
        array_max(<array>); mp[<text>]; st.p; nullif(<int>, <int>); least(<int>, <int>); hash(<any>) % 9;
        try_cast(<decimal> as tinyint); dayofweek(<date>); aggregate(<array>, 0, (p, q) -> p + coalesce(q, 1))
    """,
    "decimal": r"""
        m; w; 1.5; 0.001; try_add(<decimal>, <decimal>); try_multiply(<decimal>, <decimal>); <decimal> - <int>;
        try_divide(<decimal>, <decimal>); try_divide(<decimal>, <int>); round(<decimal>, 1); bround(<decimal>);
        floor(<decimal>); try_cast(<double> as decimal(12,3)); try_cast(<text> as decimal(6,2));
        coalesce(<decimal>, <int>); greatest(<decimal>, <decimal>); try_mod(<decimal>, 7)
    """,
    "double": r"""
        d; x; f; 0.5D; <double> + <decimal>; <double> * <int>; try_divide(<double>, <double>); <int> / 8;
        round(<double>, 2); sqrt(<double>); abs(<double>); try_cast(<text> as double); nanvl(<double>, <double>);
        cast(<decimal> as double); months_between(<date>, <date>)
    """,
    "text": r"""
        s; u; n; g; ''; 'é'; upper(<text>); lower(<text>); trim(<text>); reverse(<text>); initcap(<text>);
        concat(<text>, <text>); concat_ws('-', <text>, <int>); substr(<text>, <int>, <int>); left(<text>, <int>);
        lpad(<text>, <int> % 20, <text>); replace(<text>, <text>, <text>); cast(<int> as string);
        cast(<decimal> as string); cast(<time> as string); cast(<array> as string);
        regexp_replace(<text>, '[aeiou]+', '<$0>'); md5(<text>); regexp_extract(<text>, '(\\w+)$');
        array_join(<array>, <text>); date_format(<time>, 'd MMM yy HH:mm'); get(split(<text>, '[ ,]'), <int>);
        to_json(named_struct('k', <int>, 'v', <text>)); get_json_object(js, '$.a');
        case when <bool> then <text> when <bool> then <text> end; substring_index(<text>, <text>, <int>)
    """,
    "bool": r"""
        b; true; <int> < <int>; <decimal> >= <int>; <double> > <decimal>; <text> <= <text>; <text> = <text>;
        <date> < <time>; <array> <=> <array>; <array> < <array>; not <bool>; <bool> and <bool>; <bool> or <bool>;
        <any> is null; <int> in (1, <int>); <int> between <int> and <int>; <text> like '%a_%'; <text> rlike '^[a-z]';
        contains(<text>, <text>); array_contains(<array>, <int>); exists(<array>, e -> e > <int>);
        arrays_overlap(<array>, <array>)
    """,
    "date": r"""
        dt; dt2; date_add(<date>, <int>); add_months(<date>, <int>); last_day(<date>); trunc(<date>, 'week');
        cast(<time> as date); try_cast(tx as date); coalesce(<date>, <date>); next_day(<date>, 'mo')
    """,
    "time": r"""
        ts; ts2; cast(<date> as timestamp); <time> + interval 1 day; <time> - interval 90 minutes;
        <time> + interval 1 month; date_trunc('day', <time>); date_trunc('hour', <time>); try_cast(tx as timestamp);
        timestampadd(hour, <int>, <time>); to_utc_timestamp(<time>, 'America/New_York'); greatest(<time>, <date>)
    """,
    "array": r"""
        a; a2; array(<int>, <int>, 1); concat(<array>, <array>); array_distinct(<array>); sort_array(<array>);
        array_union(<array>, <array>); array_except(<array>, <array>); array_remove(<array>, <int>);
        slice(<array>, -2, 2); transform(<array>, e -> e + <int>); filter(<array>, e -> e > 0 or <bool>);
        array_append(<array>, <int>); reverse(<array>); map_values(mp); sts.p;
        zip_with(<array>, <array>, (p, q) -> p - q)
    """,
}
_HOLE = re.compile(r"<([a-z]+)>")


def expression(random, kind="any", depth=3):
    forms = [form.strip() for form in FORMS[random.choice(list(FORMS)) if kind == "any" else kind].split(";")]
    form = random.choice([form for form in forms if bool(_HOLE.search(form)) == (depth > 0)])
    filled = _HOLE.sub(lambda hole: expression(random, hole[1], random.randrange(depth)), form)
    return f"({filled})" if depth else filled
