-- modes: ansi legacy
cast(n as int)
cast(n as bigint)
try_cast(n as tinyint)
cast(n as double)
try_cast(n as float)
cast(n as decimal(5,2))
cast(n as boolean)
try_cast(n as int)
try_cast(n as decimal)
cast(d as int)
cast(x as int)
cast(x as bigint)
cast(x as tinyint)
try_cast(x as int)
cast(x as float)
cast(x as decimal(12,2))
cast(d as decimal(10,2))
cast(f as decimal(20,9))
cast(f as double)
cast(big as tinyint)
cast(big as smallint)
cast(l as int)
cast(l as float)
cast(l as double)
cast(big as decimal(5,1))
cast(l as decimal(20,0))
cast(m as int)
cast(m as tinyint)
cast(w as bigint)
cast(w as double)
cast(m as float)
cast(m as decimal(9,1))
cast(w as decimal(10,2))
cast(m as decimal)
cast(x as string)
cast(d as string)
cast(f as string)
cast(m as string)
cast(w as string)
cast(try_cast(m as decimal(2,2)) as string)
cast(b as string)
cast(bin as string)
cast(s as binary)
cast(a as string)
cast(sa as string)
cast(mp as string)
cast(st as string)
cast(sts as string)
cast(array(d, x) as string)
cast(s as varchar(3))
cast(b as int)
cast(b as decimal(3,1))
cast(i as boolean)
cast(x as boolean)
cast(m as boolean)
cast(dt as int)
cast(i as binary)
cast(i as date)
cast(a as int)
cast(ts as boolean)
cast(a as array<string>)
cast(sa as array<int>)
cast(st as struct<q:bigint,p:string>)
cast(mp as map<string,double>)
cast(sts as array<struct<k:string,v:string>>)
try_cast(sa as array<int>)
cast(ts as bigint)
cast(ts as double)
cast(ts as decimal(20,3))
cast(ts as smallint)
cast(big as timestamp)
cast(d as timestamp)
cast(m as timestamp)
cast(x / 1e300 as timestamp)
i::string
d::int + 1
int(d)
string(m)
double(i)
decimal(m)
boolean(i)
typeof(1e3)
typeof(1.50)
typeof(0.05)
typeof(3000000000)
typeof(-2147483648)
typeof(10000000000000000000)
1Y + 1S
1.5F * 2
1BD
2D
.5 + i
id = n
d > n
id * 0.5 = n
(id > 3) = n
b = i
dt = tx
s = bin
i in (1, '2')
n in (1, 7)
coalesce(i, n)
coalesce(m, n)
if(b, dt, ts)
coalesce(i, f)
coalesce(l, m)
coalesce(w, l)
coalesce(b, n)
coalesce(dt, tx)
array(i, m, NULL)
array(i, u)
greatest(i, n)
coalesce(a, array(1.5))
n + 1
n * 1.5
n / 2
n + n
-n
n % 2
n div 2
abs(n)
sqrt(n)
i || s
upper(i)
length(d)
substr(big, 2, '2')
repeat('a', 2.7)
NULL + 1
NULL + NULL
NULL / 2
m + NULL
m * NULL
-NULL
not n
n and b
cast('1.50' as decimal(4,2)) + m
cast('1.5' as int)
cast(100 as decimal(4,2))
cast('-0' as double)
cast(2.50 as string)
cast(cast(3 as decimal(5,2)) as string)
cast(cast(3 as decimal(5,2)) as int)
m * cast(3 as decimal(5,2))
m / cast(3 as bigint)
m + int('3')
m * -2
m / (2)
year(tx)
date_add(dt, '2')
datediff(tx, dt2)
lpad(l, 3, 0)
sum(n) over (partition by id)
max(n) over ()
round(n, 1)
if(b, i, s)
case when b then dt else 'x' end
tx between date '2024-01-02' and date '2024-03-01'
dt in ('2024-02-29', '2023-12-31')
m in (1.25, 0, 100)
f in (0.1, 0)
array_contains(a, '1')
concat_ws(',', d, dt, b)
dt - NULL
ts + NULL
tx - dt2
if(i, 1, 2)
b + 1
dt > 1
dt + l
