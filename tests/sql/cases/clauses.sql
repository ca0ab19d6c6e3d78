-- modes: ansi
select id, row_number() over (partition by g order by cast(string(dt) as timestamp) desc, id) r from t
select g, rank() over (order by sum(m)) r from t group by g
select id, count(*) over (partition by 10 / (id + 1) > 1 order by cast(string(id) as int) range between 1 preceding and current row) c from t
select g, b, sum(m) / count(*) a, rank() over (partition by grouping(g) + grouping(b) order by sum(m) / count(*)) r from t group by rollup(g, b)
select g, b, count(*) c from t group by grouping sets ((1), (2), (1, 2))
select g, count(*) c from t group by (1)
select id from (select id from t order by (1) desc limit 1)
select g, b, grouping_id() k, count(*) c from t group by g, b grouping sets (g)
select g, grouping__id k from t group by cube(g) having grouping__id > 0
select m / cast(3 as int) a, m / int(3) b, m / 3 c from t
select j k, count(*) c from t group by k having k > 0
select i c, 2 i from t group by all having i > 2
select j + 1 j from t group by j + 1 having j + 1 > 2
select g, sum(i) i from t group by g having i > 3
select named_struct('a', 1) g from t group by t.g having g.a > 0 order by g.a
select id c, 2 id, 3 id from t order by id desc limit 2
select 1 + j k, count(*) c from t group by j + 1
select st.p, p + 1 q from t
select g from t group by g having sum(i)
select g from t group by g having exists (select 1 from t z where z.id < max(t.j))
select g, exists (select 1 from t z where z.u = t.g) e from t group by g, exists (select 1 from t z where z.u = t.g)
select size(mp) s, count(*) c from t group by mp
select count(*) c from values (map(1, 2, 3, 4)), (map(3, 4, 1, 2)) v(m) group by m
select g from t group by g having max(i) > 0 order by max(i)
select g, rank() over (order by g) r from t group by g order by sum(i)
select max(a) m from values (1, 2), (2, 1) v(a, all) group by all order by all
select current_date, typeof(current_date) k from values (1) v(`current_date`)
select values, grant, limit + 1 as order, v.select from values (1, 2, 3, 4) v(values, grant, limit, select) where values = 1
select a.id x, b.id y from t a left join t b on a.id = b.id and a.i not in (select j from t)
select a.id x, b.id y from t a left join t b on a.id = b.id and b.i not in (select j from t)
select a.id x, b.id y from t a join t b on a.id = b.id and (a.i not in (select j from t) or b.i in (select j from t))
with v as (select id, g, i from t) select a.id x, b.id y from v a left join v b on a.id = b.id and a.i not in (select k from values (1, 'a'), (null, 'b') z(k, h) where h = a.g)
with v as (select id, g, i from t) select a.id x, b.id y from v a left join v b on a.id = b.id and b.i not in (select k from values (1, 'a'), (null, 'b') z(k, h) where h = b.g)
select id from t where (i in (select j from t)) = false
select id from t where (i, j) in (select j, j from t z where z.g = t.g)
select id from t where (i, j) not in (select j, i from t z where z.g = t.g)
select z.* from (select id, g from t) v, lateral (select v.*) z
select 1 in (*) k from values (1, 2), (3, 4)
with v as (values 1, 2 w(k)) select k from v
with v as (select id from t) table v
with recursive r(n) max recursion level 200 as (select 1 union all select n + 1 from r where n < 150) select max(n) m from r
select * from (select g, i from t) pivot (sum(i) + 1 s, count(*) as c for g in ('a', 'b'))
select identifier('i' || 'd') k, identifier('abs')(i) a from identifier('t') as identifier('z') where identifier('z.id') < 3
from t |> where id < 5 |> extend id * 2 as twice |> set i = twice + 1, j = i |> drop g |> select t.id, i, j
from t a |> left join t b using (id) |> where b.i > 0 |> aggregate count(*) c, max(a.j) m group by a.g, b.i > 2 as large |> order by c |> limit 9
select g, i from t |> aggregate sum(i) s group by 1 |> as z |> union all select 'x', 1 |> where s > 0
from t | where id = 1 | select id | 2 k
select g, i from t |> pivot (sum(i) for g in ('a', 'b'))
from t |> extend sum(i) z
select session_window.start s, session_window.end e, g, count(*) c from t group by g, session_window(ts, '60 days')
select session_window.start s, count(*) c from t group by session_window(ts, case when id < 9 then '1 hour' else '0 seconds' end), b
select approx_count_distinct(id) a, approx_count_distinct(id % 450) b, approx_count_distinct(string(id % 1500)) c, approx_count_distinct(id % 1150) d, approx_count_distinct(id % 2400) e, approx_count_distinct(id, 0.01) f, approx_count_distinct(id % 30, 0.3) g from range(20000)
select g, approx_count_distinct(s) a, approx_count_distinct(m) b, approx_count_distinct(st) filter (where b) c from t group by g
select id, approx_count_distinct(i) over (order by id) a from t
select avg(ts) a from t where id < 2
select current_database() a, current_catalog() b, current_user = user() c
select cast('2020-01-01' as timestamp with local time zone) a, cast('2020-01-01' as timestamp without time zone) b, timestamp 'epoch' c
