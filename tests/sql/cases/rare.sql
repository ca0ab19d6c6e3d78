-- modes: ansi legacy zurich
select g, percentile_approx(l, array(0, 0.3, 0.5, 1)) a, approx_percentile(w, 0.9) b, percentile_approx(ts, 0.5) c, percentile_approx(x, array(0.7, 0.1)) d, percentile_approx(ntz, 0.4) e, percentile_approx(f, 0.5, 100) f, percentile_approx(ts - ts2, 0.5) h, percentile_approx(i, array()) k from t group by g
select percentile_approx(id, array(0.07, 0.14, 0.28, 0.29, 0.55, 0.56, 0.57, 0.58, 0.999)) p from range(0, 100, 1, 3)
select percentile_approx(id, array(0.0001, 0.00011, 0.25, 0.5, 0.9, 0.99985, 0.9999)) p, percentile_approx(id, array(0.05, 0.95), 10) q from range(0, 4999, 1, 4)
select id, percentile_approx(i, 0.5) over (partition by g order by id) p from t
select percentile_approx(i, array(0.5)) p, percentile_approx(i, 0.5) q from t where id < 0
select percentile_approx(i, 0.5, 0) from t
select v, get_json_object(v, '$.a.b') b, get_json_object(v, '$.a') a, get_json_object(v, '$.a[0].b.c') c, json_tuple(v, 'a') j from values ('{"a":{"b":1,"b":2}}'), ('{"a":{"b":null,"b":2}}'), ('{"a":{"c":1},"a":{"b":2}}'), ('{"a":null,"a":{"b":2}}'), ('{"a":[],"a":[{"b":{"c":1}}]}'), ('{"a":[{"b":1,"b":{"c":2}}]}'), ('{"a":{"c":1}}') t(v)
select v, from_json(v, 'a struct<b:int>') s, from_json(v, 'a string') t, from_json(v, 'a array<struct<b:int>>') l, from_json(v, 'array<struct<b:int>>') r from values ('{"a":{"b":1,"b":2}}'), ('{"a":{"b":1,"b":null}}'), ('{"a":{"b":1,"b":"x"}}'), ('{"a":{"b":"x","b":1}}'), ('{"a":{"b":1},"a":3}'), ('{"a":{"c":1},"a":{"b":2}}'), ('{"a":{"b":2},"a":{"c":1}}'), ('{"a":[{"b":1},{"b":2,"b":3}]}'), ('[{"b":1,"b":2}]') t(v)
select v, string(date(v)) d, string(timestamp(v)) t, string(cast(v as timestamp_ntz) + interval 1.5 seconds) n, date_format(v, 'yyyy|yy|y|yyy|yyyyy G') e, date_format(v, 'yyyy|yy|y|yyy|yyyyy-MM') f, to_json(array(date(v))) j, string(array(date(v) + 1)) a from values ('0000-01-02'), ('-0001-03-04'), ('12345-01-02'), ('-12345-01-02'), ('0012-01-02'), ('9999-12-31'), ('0001-01-01'), (NULL) t(v)
select v, string(try_to_timestamp(v, 'yyyy-MM-dd')) a, string(try_to_timestamp(v, 'y-MM-dd')) b, string(try_to_timestamp(v, 'yyy-MM-dd')) c, string(try_to_timestamp(v, 'yyyyy-MM-dd')) d, string(try_to_timestamp(v, 'yyyyMMdd')) e from values ('+12345-01-02'), ('12345-01-02'), ('-0001-01-02'), ('+2024-01-02'), ('0000-01-02'), ('-12345-01-02'), ('-0000-01-02'), ('02024-01-02'), ('+02024-01-02'), ('+123450102'), ('123450102'), ('-00010102') t(v)
select v, date_format(try_cast(v as timestamp), 'HH:mm:ss.SSS') t, year(try_cast(v as timestamp)) > 2024 y, try_cast(v as timestamp_ntz) n, try_cast(v as date) d from values ('T03:04:05'), ('03:04Z'), ('03:04 '), ('3:4:5.'), ('T3'), (' T03:04'), (' 03:04:05.5 '), ('03'), ('003:04'), ('2024:01'), ('03:'), ('25:00'), ('+03:04'), ('T'), ('True') t(v)
select string(x) k, string(max(x)) m, string(collect_set(x)) s, string(mode(x)) o from t where id = 3 group by x
select string(collect_list(distinct x)) l, string(sum(distinct x)) s from t where id = 3
select string(x) k, string(float(x)) f, string(array(x)) a, string(struct(x, id)) s, grouping(x) g from t where id = 3 group by rollup(x, float(x), array(x), struct(x, id))
select string(x) k, string(a) a from (select distinct x, array(struct(x)) a from t order by x)
select string(x) k from (select x from t union select x from t) union all select string(x) from (select x from t intersect select x from t) union all select string(x) from (select x from t except all select d from t)
select string(x) k, `1` from (select x, 1 k, id from t where id = 3) pivot (sum(id) for k in (1))
select string(x) k, count(*) over (partition by x) n, rank() over (order by x) r from (select x from t where id = 3 union all select 0d)
select string(a.x) a, string(b.x) b from (select x from t where id = 3) a join (select 0d x) b using (x)
select string(array_distinct(array(x, 0d))) a, string(array_union(array(x), array(0d))) b, string(array_except(array(x), array(1d))) c, string(array_intersect(array(x), array(0d))) d, string(array_distinct(array(array(x)))) e, string(map(x, 1)) f, string(map_from_entries(array((x, 1)))) g, string(map(array(x), 1)) h, string(map_from_arrays(array(x), array(1))) k from t where id = 3
select g, percentile_disc(array(0.5, 0)) within group (order by ts - ts2) a, percentile_disc(0.3) within group (order by y desc) b from t group by g
instr(s, u, j)
select g, regr_intercept(x, i) a, regr_slope(i, x) b, corr(x, 0.5) c from t group by g
sort_array(a, NULL)
assert_true(b, NULL)
unix_millis(ntz)
to_timestamp(ntz, 'yyyy')
to_timestamp_ntz(ts, 'yyyy')
to_date(ntz - interval 3 hours, 'yyyy')
to_date(ts, 'yyyy')
+t.n
+concat(n, '')
2 * +n
+'1' || 'x'
- +i
levenshtein(s, u, nvl(j, 4))
make_timestamp(2024, 1, 1, 0, 0, big % 2000)
select g, regr_sxx(d, x) a, regr_syy(x, d) b, regr_sxy(x, d) c, regr_r2(x, d) e, regr_r2(d, x) f, regr_slope(d, x) h, corr(d, x) k from t where not abs(x) between 1e299 and double('inf') group by g
select id, regr_sxx(d, x) a, regr_syy(x, d) b, regr_r2(x, d) e, regr_r2(d, x) f, covar_pop(d, x) h from t where isnan(x) group by id
select g, percentile_approx(x, array(0, 1)) b from t group by g
