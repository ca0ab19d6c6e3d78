-- modes: ansi legacy
cast(d * 3 as decimal(10,3))
cast(d / 7 as string)
cast(cast(d / 7 as float) as string)
cast(x / 3 as decimal(38,10))
cast(m / 3 as double)
cast(l * 1.0D as bigint)
cast(l * 1.0D as string)
cast(id * 0.1D as string)
round(id * 0.05D, 1)
round(id * 0.015D + 1000, 2)
bround(id * 0.25D, 1)
round(f / 3, 3)
round(l * 1D / 7, 2)
round(x, 17)
round(l, -18)
round(m, NULL)
round(w, 17)
ceil(w, -3)
floor(l * 1D / 2)
big % -1
l % -1
l div -1
pmod(big, 2147483647)
pmod(l, 10)
f % 2
y div 2Y
y / 0.5
m div 0.3
-m
abs(w)
w % 7
cast(l as decimal(38,0)) % w
cast(l as decimal(20,0)) * cast(l as decimal(20,0))
try_cast(n as decimal(38,0))
cast(m as decimal(38,30)) / 7
cast(m as decimal(38,0)) / cast(3 as decimal(38,38))
cast(i as decimal(38,0)) / cast(0.3 as decimal(38,38))
0.1 + 0.2 = 0.3
1e0 / 3
2147483647 + id
y + 1Y
-(-128Y + 0Y * y)
n = 1.5
n > 0
n <=> i
n between 1 and 10
case n when 1 then 'a' end
nullif(n, 1)
nullif(i, '1')
nvl(n, 0)
nvl(m, '0')
if(b, n, 1.5)
n < dt
ts = tx
b = 'true'
b in ('true')
i in ('1', 2.0)
array(n, i)
map(1, n, 2, i)
least(dt, ts)
least(i, d, m)
coalesce(f, m)
coalesce(y, f)
coalesce(st, named_struct('P', 1L, 'q', NULL))
a = array(1L, 2L, 3L)
a in (array(1, 2, 3))
array_position(sa, i)
a[0L]
mp[1]
substr(s, NULL)
lpad(s, NULL, 'x')
lpad(s, 5, NULL)
replace(s, 'a', NULL)
concat_ws(NULL, s)
split(NULL, ',')
split(s, NULL)
regexp_replace(s, 'a', NULL)
regexp_extract(NULL, 'a', 0)
s like NULL
s rlike NULL
size(NULL)
array_join(sa, NULL)
date_add(NULL, 1)
date_format(ts, NULL)
to_date(NULL)
to_date(NULL, 'yyyy')
datediff(NULL, dt)
length(NULL)
greatest(NULL, i)
concat(NULL, s)
to_json(named_struct('k', NULL))
from_json(NULL, 'a int')
get_json_object(js, NULL)
trim(NULL from s)
translate(s, NULL, 'x')
md5(NULL)
abs(NULL)
round(NULL)
transform(a, e -> NULL) is null
sequence(1, NULL)
trunc(dt, NULL)
from_utc_timestamp(ts, NULL)
format_number(d, NULL)
left(s, NULL)
reverse(NULL)
mask(NULL)
hex(NULL)
array_append(a, NULL)
make_date(NULL, 1, 1)
timestamp_seconds(NULL)
sha2(s, NULL)
elt(NULL, 'a')
locate('a', s, NULL)
shiftleft(i, NULL)
repeat(s, NULL)
overlay(s, NULL, 1)
