-- modes: ansi
select i, t.j, (i), st.p, -i, i + 1, i * m, 'x', 1.50, NULL, true, a[size(a) - 1 + 0 * id] is null k, mp['a'], i is null, i is not null, i <> j, not b, b and b, i in (1, 2), i between 1 and 2, s || u, s like 'a%' from t where size(a) > 0
select upper(s), cast(i as string), cast(i + 1 as bigint), round(d), round(d, 1), substr(s, 2), coalesce(i, j), case when b then 1 else 2 end, if(b, 1, 2), year(dt), to_date(dt), date_format(ts, 'y'), split(u, ','), abs(i), sqrt(id), concat_ws('-', s, u), date_add(dt, 1), trim(s), lower(s), length(s), floor(d), date '2024-01-01', array(1, 2), nvl(i, 0), datediff(dt, dt2) from t
select sum(id) over (partition by g), row_number() over (order by id), rank() over (order by id desc), lag(id) over (order by id), count(*) over (order by id rows between 1 preceding and current row) from t
select * except (st.q, a) from (select id, st, a from t)
select st.*, x.id from t x
select struct(*) r, hash(*) h, concat_ws('|', *) c from (select id, u from t)
select id + 1 k, k * 2 l2, l2 + k as id from t
select id from t order by s desc, i nulls last, id limit 7 offset 2 -- ordered
select id as i, i as id from t order by i desc limit 5 -- ordered
select id from t order by a, st desc, id -- ordered
select id, x from t order by 2, 1 -- ordered
select g, j from t group by g, j order by sum(id) desc, all limit 3 -- ordered
select g, j from t order by all limit 6 -- ordered
select distinct g, b from t order by upper(g) desc, b -- ordered
select * from (select id, s from t order by id desc limit 3) order by id -- ordered
select id from t where j <> 0 and i / j > 1
select id from t where n rlike '^[0-9]$' and cast(n as int) > 0
select id from t where not (j = 0 or i % j = 0)
select id from (select id, n from t where n rlike '^[0-9]$') where cast(n as int) > 0
select p.id, q.id from t p join t q on p.i = q.l
select p.id, q.id from t p left join t q on p.i <=> q.j and q.id < 8
select p.id, q.id from t p full outer join t q on p.m = q.d where p.id < 5 or q.id < 5
select * from (select id, i from t) p right join (select j i, g from t where id < 7) q using (i)
select *, p.i pi, q.* from (select id, i from t where id < 6) p full join (select g, big i from t where id < 9) q using (I)
select * from (select id, g, b from t) natural join (select g, b, u from t where id < 4)
select * from (select id, i from t) p left semi join t q on p.i = q.j
select p.id from t p anti join t q using (i, g)
select * from (select id, i from t) p left anti join (select j i from t) q using (i)
select count(*) from t p, t q cross join (select 1) r where p.id < q.id
select p.id, r.id from t p join (t q join t r on q.id = r.i) on p.id = q.j
select id, k from t p, lateral (select max(q.id) k from t q where q.g = p.g)
select id, (select max(i) from t q where q.g = p.g) a, (select count(*) from t q where q.i = p.j) b, (select 1) c from t p
select (select id from t) a
select id, i in (select j from t) a, i not in (select j from t where j > 0) b, m in (select i from t where i > 0) c from t
select id from t where i not in (select j from t)
select id from t where (i, g) in (select j, g from t)
select id from t where (i, g) not in (select j, g from t where id < 4)
select id from t p where exists (select 1 from t q where q.j = p.i) and not exists (select * from t q where q.id = p.big)
select i from t union select m from t
select i, s from t where id < 3 union all select l, NULL from t where id < 3 union all select 1.5, 'x' order by 1, 2 -- ordered
select i from t intersect all select j from t
select i from t except all select j from t
select i from t minus select j from t
select 1 k union select 2 intersect select 2
(select id from t order by id limit 2) union all (select id from t order by id desc limit 1)
select dt from t union select ts from t
select id from t union select '99'
select a from t union select array(1.5)
select i, j from t union select i from t
with p as (select id, i from t), q (k, v) as (select * from p where i > 0) select * from q join p on k = i
with t as (select id + 1 id from t) select * from t where id in (with t as (select 3 id) select id from t)
with recursive r (k) as (select 1 union all select k + 1 from r where k < 5) select * from r
with recursive r (k) as (select 1 union all select k + 1 from r where k < 500) select * from r
values (1, 'a'), (2.5, NULL)
select * from values 1, 2 as v (k)
select * from (values (1, array(1)), (NULL, array())) v (k, l)
with recursive r (k) as (select 1 union all select k + 1 from r where k < 99) select max(k) from r
select * from range(10, 0, -3)
select id, explode(a) from t
select id, explode_outer(mp) as (k, v) from t
select posexplode(sa), id from t
select id, posexplode_outer(a) from t
select id, inline(sts) from t
select id, inline_outer(sts) as (k, v) from t
select id, explode(sts) e from t
select id, stack(2, i, s, j) from t
select explode(collect_set(j)) from t
select id, explode(a) e, count(*) over () c from t
select id, e, k, v from t lateral view explode(a) p as e lateral view outer explode(mp) q as k, v
select id, p.* from t lateral view outer posexplode(sa) p where pos is null or pos < 2
select e, count(*) from t lateral view explode(split(s, ' ')) p as e group by e
select id, p.* from t, lateral explode(a) p
select id, k, v from t lateral view json_tuple(js, 'a', 'b') p as k, v
select * from explode(array(1, 2)) p (k)
select * from (select g, j, m from t) pivot (sum(m) for j in (1, -1 as neg, NULL, 9))
select * from (select g, b, i from t) pivot (count(*) c, avg(i) for g in ('a', 'é' e))
select * from (select g, b, j, s from t) pivot (max(s) top, count(s) n for (g, b) in (('a', true), ('b', false) as bf))
select * from (select id, i, m from t) unpivot (v for k in (i, m as money))
select * from (select id, i, j, s, u from t) unpivot include nulls ((v, w) for k in ((i, s), (j, u) as second))
select /*+ broadcast(t) */ `id` `my col`, ID Id2 from T where id < 2 distribute by g
select id from t sort by id desc limit 2
from t select id
select date, year, count, value, filter, timestamp, left, interval from (select 1 date, 2 year, 3 count, 4 value, 5 filter, 6 timestamp, 7 left, 8 as interval)
select 'a' 'b' k, "c\td" l, r'\d' m, 'it''s' n, '\u00e9\%\q$1\001' o
select id from t limit 1 + 1
select id from t p join t q on p.id = q.id
select t.id from t p
select id from t limit -1
select nope from t
select id from t where i = 1 or j in (select i from t where i < 0)
select id from t where not (i in (select j from t) or b)
select id from t where case when i in (select j from t) then 1 when i not in (select j from t) then 2 end is null
select g from t group by g having max(i) - 8 not in (select j from t)
select p.id, q.id from t p left join t q on p.id = q.i and q.j in (select i from t)
select p.id, q.id from t p join t q on p.j <> 0 and p.i / p.j = q.id
select p.id from t p join (select * from t where n rlike '^[0-9]$') q on p.id = q.n
select id from t where (j <> 0 and i / j > 1) or (j <> 0 and i % j = 1)
select id from t where size(a) > 1 and a[1] > 0
select id from t where j = 0 or i div j > 1
select NULL k, array(NULL) l from t where id < 2 union all select NULL, array(NULL)
select * from (select NULL k) p join t on p.k <=> t.i where id < 5
select * from (select id, g from t where id < 3) join (select id, b from t) using (id) join (select id, u from t) using (id)
select p.id, q.id, id from (select id from t where id < 2) p full join (select id + 1 id from t where id < 2) q using (id)
select id, i as k from t where id < 5 order by k + j, id -- ordered
select st.p from t order by st.q desc, id limit 4 -- ordered
select count(*) from (select explode(sequence(1, 3))) lateral view explode(array(1, 2)) p
select id, e from t lateral view explode(a) p as e where e > 2 order by e, id -- ordered
select p.id, e from t p join t q on p.id = q.id lateral view explode(q.a2) z as e where p.id < 3
select * from (select 1 a, 2 a)
select * from ((select 1 k) union all (select 2)) p order by k desc limit 1 -- ordered
(select id from t order by id desc limit 3) order by id limit 1 -- ordered
select id from t p where i > (select avg(i) from t q where q.g = p.g)
with p as (select rand() r from range(3)) select count(distinct r) from p
select 1 + /* two */ 2 as `a.b`, 1e-2 c, 1.e1 d, 0x e from (select 1 0x)
(select 1 k) union (select 2) except (select 3) intersect (select 3)
select (1) k, not(b) and(b) or(b) l, case(i) when(1) then(2) else(3) end m, i between(1) and(2) n, s like('a%') o, i div(2) p, -(i) q from(t) where(id in(1, 2)) group by(i),(b),(s) having(true) order by(i) limit(5)
select date(ts) k, timestamp(dt) l, char(65) m, left(s, 1) n, right(s, 1) o, filter(a, e -> true) p, mod(i, 2) q from t left join (select 1) on (true) right join (select 2) on true
