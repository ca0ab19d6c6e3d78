-- modes: ansi legacy
select id, key, value from t lateral view outer explode(mp) x
select id from t where (g, j) in (('a', 2), ('b', NULL))
select id from t where (g, j) not in (('a', 2), ('b', NULL))
select id, (g, j) in (('a', 2), ('b', 0)) k, (i, j) = (1, 2) e, (i, j) < (1, 3) l from t
select id from t where (i, j) not in (select i, j from t where id between 4 and 6)
select id from t where (i, j) in (select i, j from t where id between 3 and 6)
select id from t where (i, j) not in (select i, j from t where id = 0)
select id, i not in (select j from t where id < 3) k, i in (select j from t) q from t
select id from t where i not in (select j from t u where u.g = t.g)
select id from t where not (i in (select j from t where id < 7) or b)
select id from t where (i in (select j from t)) is null
select id, case when i in (select j from t) then 1 when i not in (select j from t) then 2 else 3 end k from t
select g, sum(m) / count(*) a, sum(m * i) / nullif(sum(i), 0) b, round(avg(m) * 1.19, 2) c, sum(m) * 100 / sum(sum(m)) over () d, avg(i) / 3 e, sum(w) / 7 f from t group by g
select id, avg(m) over (partition by g order by id rows between 2 preceding and current row) a, sum(m) over (order by dt) s, stddev(m) over (partition by g) d, max(s) over (partition by b order by i desc nulls last) x from t
select id, count(*) over (order by d range between 1.5 preceding and 1.5 following) a, count(*) over (order by m desc range between 1 preceding and current row) b, count(*) over (order by dt range between 30 preceding and current row) c, count(*) over (order by big range between 1000 preceding and 1000 following) d from t where big between -99999 and 99999
select id, sum(i) over (order by unix_timestamp(ts) range between 86400 preceding and current row) a, sum(i) over (order by dt range between interval 1 month preceding and current row) b from t
select id, last(s, true) over (order by id) a, first_value(i) ignore nulls over (order by id rows between current row and unbounded following) b, last_value(i) over (partition by g order by id) c, lead(s, 2, 'x') ignore nulls over (order by id) d, lag(i, -1) over (order by id) e, lag(i, 0) ignore nulls over (order by id) f, lag(i, 1, j) over (order by id) h, lag(m, 1, 0) over (order by id) k from t
select id, collect_list(i) over (partition by g order by id) a, size(collect_set(j) over (partition by g)) b, ntile(5) over (order by id) c, percent_rank() over (partition by g order by i) d, count_if(b) over (order by id) e, max_by(id, id + j) over (order by id rows 0 preceding) f, bool_or(b) over (order by id rows between 1 following and 2 following) h, min(a) over (partition by g) k from t
select * from (select g, b, m from t) pivot (sum(m) s, count(*) n, max(string(m)) x for b in (true, false as no, null))
select * from (select year(dt) y, g, i from t) pivot (count(i) for g in ('a', 'b', 'zz'))
select * from (select g, j, s from t) pivot (max(s) for j in (0, 1, '2'))
select * from (select g, j, b, i from t) pivot (avg(i) for (j, b) in ((2, true) as p, (0, false)))
select * from (select g, dt, i from t) pivot (sort_array(collect_list(i)) for dt in ('2024-02-29', date '2023-12-31'))
select * from (select id, i, j, l from t) unpivot include nulls (v for k in (i, j as jj, l))
select id, stack(2, 'i', i, 'j', j) as (k, v) from t
select g, upper(g) u, sum(length(g)) s, count(distinct g) c from t group by rollup(g)
select year(dt) y, month(dt) mo, count(*) n from t group by grouping sets ((year(dt), month(dt)), (year(dt)), ())
select g, b, j, count(*) n from t group by g, rollup(b, j)
select g, count(*) n from t group by grouping sets ((g), (g))
select i % 2 i, count(*) n from t group by i
select i % 2 i, count(*) n from t group by i % 2 having i > 0
select g, sum(i) i from t group by g having sum(i) > 3 order by i
select -i i from t order by i, id limit 5 -- ordered
select -i i from t order by i + 1, id limit 5 -- ordered
select j i, i + 1 k from t
select s from t order by s desc -- ordered
select id from t order by x desc, id -- ordered
select id from t order by lower(s) nulls last, bin, id -- ordered
select a.id, b.id k from t a join t b on a.n = b.u
select a.id, b.id k from t a join t b on a.m = b.d
select a.id, b.id k from t a join t b on a.f = b.d
select a.id, b.id k from t a join t b on a.dt = b.ts2 or a.x = b.x and a.id < b.id
select a.id, b.id k from t a join t b on a.a = b.a2
select a.id, b.id k from t a join t b on a.st = b.st and a.id < b.id
select a.id, b.id k from t a left join t b on array_contains(a.a, b.id) and a.b
select a.id, b.id k from t a full join t b on a.i > b.j + 8 and a.g = b.g
select * from (select i, g from t where id < 6) a full join (select cast(j as bigint) i, u from t where id < 6) b using (i)
select * from (select i, g from t where id < 6) a right join (select m i, u from t where id < 6) b using (i) full join (select id i, b from t where id < 3) c using (i)
select a.id from t a left anti join t b on a.i <=> b.j
select id, (select count(*) from t u where u.i = t.j) c, (select coalesce(sum(m), 0) from t u where u.g = t.g and u.id < t.id) s, (select count(*) + 1 from t u where u.g = t.g group by u.g) k from t
select i from t union all select m from t union all select f from t
select dt from t union select ts from t
select i, s from t except all select j, s from t intersect select i, s from t where b
select 1 k union select 2 intersect select 3
select 1 k union all select 1 except select 2 union all select 1
select id, p, e, z from t lateral view outer posexplode(split(s, ',')) x as p, e lateral view explode(array(1, 2)) y as z where e <> ''
select id, inline_outer(sts) from t
select id, explode(sequence(dt2, dt2 + 70, interval 1 month)) d from t
select id, z.* from t lateral view json_tuple(js, 'a', 'b') z as p, q
select g, concat_ws(',', sort_array(collect_set(s))) a, array_join(array_sort(collect_list(struct(id, u))).u, '|', '?') b, map_from_entries(collect_list(struct(id, m))) c, max(struct(i, s)) d, min(struct(dt, id)).id e, array_sort(flatten(collect_list(a))) f from t group by g
select count(distinct x) a, max(x) b, min(x) c, sum(x) d, avg(x) e, count(distinct a) f, count(distinct st) h, max(bin) k, max(b) l from t
select sum(i) a, count(*) b, avg(m) c, collect_list(s) d, max(a) e, stddev(d) f, count_if(b) h, bool_and(b) k, median(d) l, first(i) m, listagg(s) n, corr(i, j) o, bit_or(i) p from t where id < 0
select id, corr(i, d) a, stddev(i) s, skewness(i) k, regr_r2(i, j) r, regr_sxx(i, j) x, covar_pop(i, j) c, covar_samp(i, j) e from t group by id
select corr(x, d) a, covar_pop(x, d) b, regr_slope(x, d) c, median(x) m, percentile(x, 0.95) p, percentile(x, 0.02) q from t
select corr(1, d) a, regr_r2(1, d) b, regr_intercept(d, 1) c from t
select percentile_disc(0.07) within group (order by id) a, percentile_disc(0.28) within group (order by id) b, percentile_disc(0.55) within group (order by id desc) c, percentile_disc(0.5) within group (order by id desc) d, percentile_cont(0.3) within group (order by id desc) e from range(100)
select g, percentile_disc(0.5) within group (order by m desc) a, percentile_disc(0.25) within group (order by i desc) b, percentile_cont(0.5) within group (order by big desc) c from t group by g
select g, sum(try_cast(n as decimal(10,2))) a, avg(try_cast(n as int)) b, max(n) c, sum(case when b then m else 0 end) d, sum(if(b, 1, 0.5)) e, sum(case when b then f end) f from t group by g
with recursive r(n, p) as (select 1, '1' union all select n + 1, p || '/' || n from r where n < 5) select * from r
with w as (select id, sum(if(i < lag(i) over (order by id), 1, 0)) over (order by id) s from t) select s, count(*) n from w group by s
select distinct g, count(*) over (partition by g) n from t order by g nulls last limit 3 offset 1 -- ordered
select g, rank() over (order by sum(i) desc) r from t group by g having count(*) > 4
select window(ts, '1 day', '12 hours', '1 hour').start s, count(*) n from t group by window(ts, '1 day', '12 hours', '1 hour')
select * except (mp, js) from t where id between '1' and 3.5 and dt >= '2023-12' and ts < dt + 400
select id from t where dt in ('2024-02-29', '2023-12-31 10:00:00') or i in ('1', 2.0) or m in (1.25, 100, '2.5')
select id from t where dt > '2024-01-31 10:00:00' or dt = '2023-12-31 10:00:00'
select id from t where f = 0.1 or f > 3.14159 or d = 0.1
select id, dt between '2023-12-31' and ts k, ntz < ts l, ts = '2024-02-29 12:00:00' e from t
select id, i / j k from t where j <> 0 and i / j > 1
select id from (select id, cast(n as int) k from t where n rlike '^[0-9]{1,3}$') where k > 2
with c as (select id, n from t where try_cast(n as int) is not null) select id from c where cast(n as int) > 2
select id, case when j = 0 then null else i / j end a, if(size(a) > 0, a[0], -1) b, coalesce(i, int('x' || id)) c from t where i is not null
select id, case when j <> 0 then i / j end + case when j <> 0 then i / j + 1 end a, case when n rlike '^[0-9]$' then int(n) * int(n) end b, case when n rlike '^[0-9]$' then int(n) + 1 else 0 end c from t
select a.id from t a join (select id, n from t where n in ('1', '007')) b on a.i = cast(b.n as int)
select id, case when false then 1 / 0 else 2 end k, case when id < 0 then int('x') end q from t
select g, sum(case when j <> 0 then i / j end) a, case when count(i) > 100 then 1 / 0 end b, sum(i) / nullif(sum(j), 0) c from t group by g
select g, case when g = 'a' then 1 else 0 end k, count(*) n, substr(g, 1, 1) || 'x' p from t group by g, substr(g, 1, 1)
select i + j + 1 k, count(*) n from t group by i + j
select cast(d as string) k, d * 2 q, sum(d) s, count(*) n from t group by d having d > 0 order by d desc -- ordered
select round(d) d, count(*) n from t group by round(d) order by d -- ordered
select distinct d, f from t order by d desc, f + 1 limit 5 -- ordered
select 'a' k, count(*) n from t where id < 0 group by 1
select 'a' k, 5 q, count(*) n from t group by k, q, g
select 1 k from t having count(*) > 1
select id, first(s) over (partition by g order by id desc) a, sum(m) over (partition by g) - m b, m / nullif(sum(m) over (partition by b), 0) c, avg(big) over (order by id rows 1 preceding) d, sum(y) over (order by b, g) e, count(s) over (order by x) f, min(x) over (order by id) h from t
select id, dense_rank() over (order by a, st) k, rank() over (order by sa desc) q, rank() over (partition by st order by bin) r from t
select id, date_sub(dt, row_number() over (partition by g order by dt, id)) k, datediff(dt, lag(dt) over (order by id)) d, nvl(lead(ts) over (order by id), timestamp '9999-12-31 23:59:59') - interval 1 second e from t
select id, string(timestamp '9999-12-31 23:59:59Z' + make_dt_interval(i)) k, string(date '0001-01-01' + i) q, string(timestamp '1800-01-01 00:00:00Z') r, unix_timestamp(timestamp '1582-10-10 00:00:00') u, string(timestamp '2100-07-01 00:00:00Z') v, string(timestamp('1500-03-01')) w, date(timestamp '1500-03-01 00:00:00Z') x from t
select id, t.st.*, st.p + 1 k from t where st is not null and st.q is not null
select id, st is null a, struct(i, j) is null b, named_struct('p', i) <=> named_struct('p', j) c, array(i) = array(j) d, st = struct(1, 'a') e, st in (struct(1, 'a'), struct(1, string(null))) f, a in (array(1, 2, 3), array(int(null))) h from t
select id from t where st not in (select st from t where id < 2)
select id from t where a in (select a2 from t)
select id, (i, j) in (select i, j from t where id < 6) k, (i, j) not in (select i, j from t where id < 6) q from t
select id from t where exists (select 1 from t u where u.i = t.j limit 1) and not exists (select max(id) from t u where u.id > t.id + 99 having max(id) > 0)
select id, (select max(s) from t u where u.dt between t.dt2 and t.dt2 + 31) k from t
select id, (select count(*) from t u where u.g = t.g having count(*) > 4) k, (select array_sort(collect_list(id)) from t u where u.i = t.j) l, (select count_if(b) from t u where u.i = t.j) c from t
select id, x.n from t, lateral (select count(*) n from t u where u.i = t.j) x
select t.id, e.* from t, lateral explode(a) e
select id, e, count(*) over (partition by id) n from t lateral view explode(a) x as e where e is not null
select id, explode(a) e, count(*) over () n from t
select id, explode(a) e from t order by id, e limit 4 -- ordered
select e.p, count(*) n from t lateral view outer explode(sts) x as e group by e.p
select * from (select id, g from t order by id desc limit 5) a natural left join (select g, i from t order by id limit 2)
select b.*, a.g from (select id, g from t where id < 3) a full join (select id, i from t where id between 2 and 4) b using (id)
select id, a.id p, b.id q from (select id from t where id < 3) a full join (select id from t where id between 2 and 4) b using (id) where id > 0
select * from (select g, b, i from t) pivot (sum(i) for b in (true, false)) p where `true` > 0
select * from (select g, m, i from t) pivot (max(i), min(i) for m in (1.25, 100))
select * from (select b, g, s from t) pivot (count(s) n, max(s) m for g in ('a', null, 'zz'))
select * from (select b, g, m from t) pivot (coalesce(sum(m), 0) for g in ('a', null, 'zz'))
select * from (select b, g, m from t) pivot (count(distinct m) for g in ('a', 'é'))
select * from (select id, i, j, s, u from t) unpivot ((p, q) for k in ((i, s) as one, (j, u)))
select g, max_by(s, id) filter (where b) a, min_by(m, struct(dt, id)) b, count(distinct i) filter (where j > 0) c, sum(distinct m) d, array_size(array_agg(distinct j)) e, avg(distinct y) f, every(i > 0) h, any_value(g, true) k, mode(j, true) l from t group by g
select sum(w) a, avg(w) b, sum(w * 2) c, avg(m * m) d, sum(m / 3) e, sum(n) f, stddev(string(i)) g, avg(string(d)) h, sum(ts - ts2) k from t where n = '1' or n is null
select typeof(sum(1.0)) a, typeof(1 / 2) b, typeof(1.0 * i) c, typeof(coalesce(1, 1.0, 1e0)) d, typeof(array(1, 1.5)) e, typeof(10 % 3.0) f, typeof(round(1.25, 1) + 1L) h from t group by i
select null a, array() b, 1 c union all select 'x', array(1), null
select id, s || i || null a, 1 + 2 || 3 b, -i * -j c, not b = true d, i between 1 and 2 and b e, 2 * 3 div 4 % 5 f, 1 < 2 = true h, - 2 + +3 k, i - -j l from t
select 'a\tb\u00e9\101\%\_\q' a, "x""y" b, r'\d' c, 'a' 'b' d, '\\' e, '\0' f, '\Z\b' g, '\U0001F600' h
select `a b`, T.I from (select 1 `A B`, 2 i) t /* c /* nested */ */ -- x
