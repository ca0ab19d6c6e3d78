-- modes: ansi legacy
select g, count(*), count(i), count(distinct j), count(i, j), count(distinct i, b), count_if(b), count(NULL), count(t.i) filter (where b) from t group by g
select g, sum(i), sum(y), sum(d), sum(f), sum(m), sum(distinct j), avg(i), avg(m), avg(d), mean(l), avg(distinct m), sum(NULL) from t group by g
select sum(l) from t where l > 0
select try_sum(l) a, try_avg(l) b from t where l > 0
select g, sum(w), avg(w) from t where abs(w) < 1e9 group by g
select g, min(s), max(s), min(x), max(x), min(b), max(dt), min(a), max(a), min(st), max(st), max(bin), min(ts) from t group by g
select count(*), sum(i), avg(m), min(s), collect_list(i), collect_set(s), count_if(b), bool_and(b), first(i), stddev(d), median(d), mode(i), bit_or(i), skewness(d), regr_count(i, j) c from t where id < 0
select g, min_by(s, id), max_by(i, id), max_by(id, id % 7 + id / 100, 2) k, first(i), last(s), first(i, true), last(d) ignore nulls l, any_value(b) from t group by g
select g, sort_array(collect_list(i)) z, sort_array(collect_set(j)) a, sort_array(array_agg(distinct u)) b, collect_list(st) filter (where b) c from t group by g
select g, bool_and(b), bool_or(b), every(i > -20), some(b), any(b), bit_and(i), bit_or(big), bit_xor(l) from t group by g
select g, stddev(d) a, stddev_pop(i) b, variance(m) c, var_pop(d) d, stddev(x) e, skewness(i) f, kurtosis(d) h, covar_samp(i, d) k, covar_pop(i, j) l, corr(i, d) m from t group by g
select id, stddev(d) a, var_pop(d) b, skewness(d) c, corr(i, j) d, covar_samp(i, j) e, regr_slope(i, j) f, regr_r2(i, j) h, regr_sxx(i, j) k, regr_intercept(i, j) l from t group by id
select g, regr_slope(d, i) a, regr_intercept(d, i) b, regr_r2(d, i) c, regr_sxy(d, i) d, regr_syy(d, i) e, regr_avgx(d, i) f, regr_avgy(d, i) h, regr_r2(1, i) k, regr_slope(i, 1) l from t group by g
select corr(i, 1) from t
select covar_pop(x, i) a, regr_sxx(i, x) b, regr_slope(x, i) c, corr(x, i) d from t where x = double('inf') or id > 20
select g, median(i), median(m) a, percentile(d, 0.3) b, percentile(i, array(0, 0.75)) c, percentile_approx(i, 0.5) d, percentile_approx(m, array(0.1, 0.25, 1)) e, percentile_approx(dt, 0.5) f from t group by g
select g, percentile_cont(0.3) within group (order by i desc) a, percentile_disc(0.5) within group (order by m) b, percentile_disc(0.25) within group (order by i desc) c, mode(j, true) d, mode() within group (order by u desc) e from t group by g
select g, listagg(u, '|') within group (order by id desc) a, string_agg(distinct u, ',') within group (order by u) b, listagg(bin) within group (order by id) c, listagg(i) within group (order by i nulls last) d from t group by g
select g, sum(ts2 - ts) a, avg(dt - dt2) b, max(dt - dt2) c from t group by g
select g, bitmap_count(bitmap_construct_agg(bitmap_bit_position(i))) a from t group by g
select upper(g) k, i > 0, count(*) from t group by upper(g), 2
select upper(g) k, length(upper(g)) + count(*) n, transform(array(1), e -> e + length(upper(g))) a from t group by k
select g, j + 1, sum(i) s, s * 2 twice from t group by all having s > 0
select g from t group by g having max(i) > 7 and count(*) > 1
select sum(i) as i from t group by g having i > 3
select i + 1 as i, count(*) from t group by i having i > 2
select 1 from t having count(*) > 1
select g, b, count(*), grouping(g), grouping_id() from t group by rollup(g, b)
select g, b, sum(i), grouping_id(g, b) from t group by g, b with cube
select g, b, j, count(g) from t group by j, grouping sets ((g), (g, b), ())
select g, b, count(*) from t group by g, b grouping sets ((g), (b))
select length(g) n, max(g), grouping(length(g)) k from t group by cube(length(g))
select g, count(*) from t where id < 0 group by rollup(g)
select st, a, count(*) from t group by st, a
select st.p, d, count(*) from t group by st, d
select 'k' c, count(*) from t where id < 0 group by c
select window.start, window.end, count(*) from t group by window(ts, '7 days', '3 days', '1 hour')
select g, window(ntz, '1 hour'), count(*) from t group by g, window(ntz, '1 hour')
select g, i from t group by g
select sum(sum(i)) from t
select g from t where sum(i) > 0
select id, row_number() over (partition by g order by i, id) a, rank() over (order by j desc) b, dense_rank() over (order by s nulls last) c, percent_rank() over w d, cume_dist() over w e, ntile(5) over (order by id) f from t window w as (partition by b order by j)
select id, lag(i) over w a, lead(s, 2, 'x') over w b, lag(i, 1, 0) ignore nulls over w c, lead(m, -1, 1) over w d, nth_value(i, 2) ignore nulls over w e, first_value(i) over w f, last(i, true) over w h, last_value(d) over w k from t window w as (partition by g order by id)
select id, sum(i) over (order by j) a, avg(m) over (order by id rows between 2 preceding and 1 following) b, count(*) over (order by i range between 2 preceding and current row) c, max(a) over (partition by b) d, collect_list(u) over (order by id rows 2 preceding) e, sum(m) over (order by dt range between interval 31 days preceding and current row) f from t
select id, size(collect_set(j) over (partition by g)) a, count(i) over (order by ts range interval 2 hours preceding) b, sum(i) over (order by d desc range between 1 preceding and unbounded following) c, stddev(d) over (partition by g) d, count_if(b) over (order by id rows between 3 following and 4 following) e, median(i) over (partition by b) f, min_by(s, id) over (partition by j) h, rank() over (order by a) k from t
select g, sum(i) s, rank() over (order by sum(i) desc) r, sum(sum(i)) over () total, s / total share from t group by g having count(*) > 1
select id, row_number() over (partition by g order by id desc) r from t qualify r = 1
select id from t qualify row_number() over (partition by g order by id) <= 2
select row_number() over () from t
select g, vector_sum(cast(array(i, j) as array<float>)) a, vector_avg(array(f, 1F)) b from t group by g
select g, sum(i / j) filter (where j <> 0) a, max(cast(n as int)) filter (where n rlike '^[0-9]$') b, sum(case when j <> 0 then i div j end) c from t group by g
select g, count(*) from t group by 1 having count(*) > (select 4)
select case when i > 0 then 'p' else 'n' end k, count(*) from t group by case when i > 0 then 'p' else 'n' end order by k -- ordered
select try_cast(n as int) + 1 a, count(*) from t group by try_cast(n as int)
select date_format(ts, 'yyyy-MM') mo, date_trunc('month', ts) k, round(avg(m), 1) a from t group by date_format(ts, 'yyyy-MM'), date_trunc('month', ts)
select concat(upper(g), '!') a, round(d, 1) * 2 b, transform(a, e -> e + 1) c from t group by upper(g), round(d, 1), transform(a, e -> e + 1)
select upper(cast(i as string)) a, length(cast(i as string)) b from t group by cast(i as string)
select m + 1 a, i + 1 + 2 b from t group by m, i + 1
select x.g, max(x.i) from t x group by g order by x.g, min(id) -- ordered
select 'all' k, g, sum(i) from t group by rollup(1, 2)
select distinct count(*) c from t group by g
select g, transform(sort_array(collect_set(j)), e -> e * count(*)) a, max(struct(i, id)).id b from t group by g
select sum(m) / sum(i) a, sum(m * i) / count(*) b, avg(m) * 1.1 c, sum(m) / nullif(sum(j), 0) d from t
select g, max(NULL) a, first(NULL) b, size(collect_list(NULL)) c, min(array()) is null d from t group by g
select id, sum(i) over (partition by g order by id) - lag(i, 1, 0) over (partition by g order by id) a, first(s, true) over (order by id rows between current row and unbounded following) b, listagg(g) over (order by id rows 2 preceding) c from t
