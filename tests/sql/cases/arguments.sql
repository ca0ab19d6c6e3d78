-- modes: ansi legacy
mp in (mp)
s + interval 1 month
b < i
b between i and j
assert_true(n)
concat(a, NULL)
unix_date(tx)
unix_seconds(dt)
unix_seconds(ntz)
timestamp_seconds(n)
timestampadd('day', 1, ts)
datediff('day', ts, ts2)
make_timestamp(tx)
try_make_interval()
to_timestamp(i, 'yyyy')
unix_timestamp(i)
ceil(d, 0.5)
floor(n, 1)
regexp_replace(s, 'a', 'b', i)
str_to_map(i)
map(mp, 1)
a[d]
a['1']
a[y]
mp[a]
sts['p']
get(NULL, 1)
element_at(mp, 1)
element_at(a, l)
element_at(NULL, 1)
map_contains_key(mp, NULL)
map_concat(mp, NULL)
array_join(a, 1)
array_contains(a, NULL)
array_contains(array(mp), mp)
array_position(a, 0.5)
array_remove(array(m), 1.5)
array_remove(array(m), 1Y)
array_append(NULL, 1)
array_distinct(array(mp))
array_repeat(i, 2L)
array_union(a, NULL)
arrays_overlap(NULL, a)
array_insert(a, 1L, 1)
transform(NULL, e -> e)
map_filter(NULL, (k, v) -> true)
soundex(i)
overlay(s, bin, 1)
mask(i)
parse_url(i, 'HOST')
get_json_object(bin, '$.a')
json_array_length(i)
from_json(bin, 'a int')
to_json(st, NULL)
bitmap_count(s)
to_char(b, '999')
format_number(n, 2)
format_number(d, 2L)
sequence(NULL, NULL)
sequence(NULL, 1)
time_bucket(interval 1 hour, dt)
time_bucket(interval 1 hour, ts, ts2)
date_add(current_date, n) > date '2000-01-01'
date_add(dt, '2')
dt - tx
ts - tx
months_between(ts, ts2, 'true')
dt + NULL
NULL / m
nanvl(f, NULL)
decode(i, 1, j)
decode(i, 1, a)
try_add(id, n)
try_multiply(i, f)
select first(i, NULL) from t
select collect_set(mp) from t
select listagg(s, u) from t
select count_if(n) from t where n = 'true'
select lag(i, 1, ts) over (order by id) from t
select lag(i, 0.5) over (order by id) from t
select id, lag(st, 1, struct(1, 'z')) over (order by id) k from t
select explode(NULL)
select range(3)
select json_tuple(js, 1) from t
select g, regr_avgx(d, m) a, regr_avgy(i, m) b, percentile(d, array()) c from t group by g
+n
+(n) + 1
element_at(map(1, 2), '1')
try_cast(mp as map<int,int>)
