-- modes: ansi
select i from t group by i order by j
select i, (select max(j) from t u where u.i > t.i) k from t
select (select j from t u where u.id = t.id) k from t
select (select j from t u where u.id > t.id order by id limit 1) k from t
select g, (select max(j) from t u where u.i = t.i) from t group by g
select g, (select count(*) from t u where u.g = t.g) k from t group by g
select sum(rand()) > 0 k from t
select sum(sum(i)) from t
select sum(i) over (order by id rows between 1 following and 1 preceding) k from t
select sum(i) over (order by id rows between unbounded following and current row) k from t
select sum(i) over (range between 1 preceding and current row) k from t
select sum(i) over (range between current row and unbounded following) k from t
select count(i) over (rows between 1 preceding and current row) >= 0 k from t limit 0
select rank() over (order by id rows between 1 preceding and current row) k from t
select row_number() over (order by id range between unbounded preceding and current row) k from t
select row_number() over (order by id rows between unbounded preceding and current row) k from t
select lag(i) over (order by id rows between unbounded preceding and current row) k from t
select nth_value(i, 1) over () k from t limit 0
select sum(i) filter (where b) over (partition by g) k from t
select rank() filter (where b) over (order by id) k from t
select sum(i) over (partition by mp) k from t
select sum(row_number() over (order by id)) over () k from t
select median(i) over (order by id) k from t
select median(i) over (partition by g) k from t
select percentile_cont(0.5) within group (order by i) over (order by id) k from t
select listagg(s) over (order by id) k from t
select mode(i) over (order by id) k from t limit 0
select id from t having row_number() over (order by id) = 1
select explode(a) p, explode(a2) q from t
select explode(collect_list(i)) p from t
select g, explode(array(g)) p from t group by g
select distinct explode(a) p from t
select * from values (rand() < 2)
select * from values ((select 1))
select id from t limit 1 + 1 - 2
select id from t limit null
select id from t limit 0L
select id from t limit (select 0)
select id from t where rand() < 2 and id in (select id from t where rand() < 2)
select t.id from t join t u on rand() < 0
select id from t order by (select 1), id limit 2
select count(*) from t group by (select 1)
select id from t where exists (select 1 from t u where exists (select 1 from t v where v.id = t.id + 23))
select id from t where exists (select 1 from t u full join t v on u.id = t.id)
select id from t where exists (select 1 from t u where u.id = t.id union all select 1)
select id from t where mp in (select mp from t)
select id from t where i in (select s from t where s = '1')
select (select t.id) k from t
select id, k from t, lateral (select i + 1 k)
select id, k from t right join lateral (select i + 1 k) on true
select id, k from t left join lateral (select u.id k from t u where u.i = t.j order by u.id limit 2) on true
select id from t natural cross join t
select t.id from t cross join t u using (id)
select i + 1 p, sum(p) over () q from t
select i + 1 p, sum(j) over (partition by p) q from t
select sum(i) p, p + 1 q from t
select i + 1 p, sum(p) q from t group by i
select i p, p + 1 q from t group by 1, 2
select i p, p + 1 q from t group by p, q
select count(distinct mp) from t
select count(t.*) from t
select count(distinct *) k from (select i, j from t)
select count() from t
select max(mp) from t
select min(distinct i) filter (where rand() < 2) k from t
select sum(i) filter (where i in (select 1)) k from t
select g from t group by g having i > 1
select g, grouping(g) from t group by g
select grouping_id(b, g) k from t group by cube(g, b)
select grouping_id(g) k from t group by cube(g, b)
select * from (select g, i, j from t) pivot (sum(i) + j for g in ('a'))
select * from (select g, i, mp from t) pivot (sum(i) for g in ('a'))
select * from (select id, i, s from t) unpivot (v for k in (i, s))
select id from t order by mp
select id from t order by id sort by i
select 1 from t t1, t t1 limit 1
select * from (select 1 a, 2 a)
select array(1,2)[i] k from t where i = 1
select case when 1 then 2 end
select i from t where 'true'
select i from t qualify i > 9
select cast(i as void) from t
select cast(s as varchar(2)) k, cast(i as char(3)) c from t
select cast(mp as map<int,int>) k from t where id = 1
select try_cast(mp as map<int,int>) k from t where id = 1
select cast(a as array<date>) from t
select cast(ts as boolean) k from t
select try_cast(dt as int) k from t
select try_cast(i as binary) k from t
select element_at(map(1,2), '1') k
select element_at(map(1,2), 1L) k, map(1,2)['1'] q, map(1.5,2)[1.5d] r
select named_struct('a', 1) = named_struct('b', 1L) k
select (1, 2) in ((1, 2), (3, NULL)) k, (1, 2) in ((1L, 2)) q
select array_sort(array(mp)) from t
select sum(distinct i) over () from t
select first(distinct 1) k, max_by(distinct id, id) q from t
select percentile_cont(distinct 0.5) within group (order by i) from t
select transform(a, e -> sum(e)) from t
select transform(a, (e, e) -> e) from t
select id from t lateral view explode(a) x as p, q
select id, col from t lateral view explode(a)
select * from range(3) r(p, q)
select * from range(rand())
select interval 1 day = 1
select i from t union select i from t order by j
with w as (select 1 k), w2 as (select * from w3), w3 as (select 1) select * from w
select upper(distinct s) from t
select rank() over w from t
select ntile(2L) over (order by id) k from t
select nth_value(i, 2L) over (order by id) k from t
select window(ts, '1 hour') p, window(ts, '2 hours') q from t
select 1 where 1 = 1 having true
select +n k from t where id = 0
select !b k from t
select i from t where b is not unknown
select 1 minus select 2
select sum(rand()) over () > 0 k from t
select id, sum(i) over (order by id rows between 1 preceding and 2 preceding) k from t
select id, sum(i) over (order by id rows between 2 preceding and 1 preceding) k, sum(i) over (order by id desc range between 1 following and 3 following) q from t
select id, sum(i) over (order by dt range between interval 1 day preceding and current row) k from t
select id, median(i) over (partition by g rows between unbounded preceding and unbounded following) k from t
select id, lag(i) over (order by id rows between 1 preceding and 1 preceding) k, cume_dist() over (order by id range between unbounded preceding and current row) c from t
select (select count(*) from t u where u.g = t.g) k, count(*) n from t group by 1
select g, sum((select count(*) from t u where u.g = t.g)) k from t group by g
select g from t group by g having count(*) >= (select count(*) from t u where u.g = t.g)
select g, exists (select 1 from t u where u.g = t.g) k from t group by g
select id, (select max(k) from (select j k from t u where u.i = t.i) v) m from t
select id from t where exists (select 1 from t u join t v on u.id = v.id and v.i = t.j where u.j in (select j from t w where w.id = u.id))
select id, i + 1 p, row_number() over (order by id) r from t qualify row_number() over (partition by p order by id) = 1
select i + 1 p, p * 2 q, count(*) n from t group by p
select i + 1 p, p * 2 q, count(*) n from t group by 1
select i + 1 p, p * 2 q, count(*) n from t group by all
select id, e from t lateral view explode(a) as e
select id, p from t lateral view explode(array(rand() < 2)) x as p
select grouping_id(g, b) k, grouping(b) q, grouping_id() r from t group by g, b with rollup
select window.start, count(*) n from t group by window(ts, '1 hour')
select window(ts, '1 hour') w, count(*) n from t group by window(ts, '1 hour')
select (g, l) = ('a', 25) k from t
select id from t where (g, l) in (('a', 25), ('b', 0))
select id, k from t left semi join lateral (select 1 k) on true
select id, sum(i) over w k from t window w as (order by id) qualify k > 3
select count(*) n from t where id < 0 group by rollup(g)
select count(*) n from t where length(s) > 99 group by cube(g)
select count(*) n from t where length(s) > 99 group by grouping sets ((), ())
select count(*) n from t where length(s) > 99 group by grouping sets ((), (g))
select count(*) n from t where length(s) > 99 group by grouping sets (())
select distinct i k from t order by i
select distinct i from t order by t.i + 1
select distinct round(d) from t order by round(d)
select distinct d, round(d) k from t order by round(d)
select distinct st.p from t order by st.p
select distinct st from t order by st.p
select distinct g, count(*) n from t group by g order by count(*)
select distinct t.i k from t order by t.i
select g, listagg(distinct u, '-') within group (order by u desc) a from t group by g
select g, string_agg(s, '') within group (order by i nulls last, id) b from t group by g
select g, listagg(distinct i, ',') within group (order by i) c from t group by g
select t.id, e.* from t left join lateral explode(a) e on true
select t.id, e.* from t join lateral explode(a) e on col > 1
select t.id, e.* from t left join lateral explode(a) e on col > 1
select count(*) n from t group by ()
select id from t where struct(i, j) in (select i, j from t where id < 6)
select distinct t.g, a from t order by t.g, size(filter(a, e -> e > 1))
