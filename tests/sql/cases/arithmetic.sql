-- modes: ansi legacy
i + j
big + i
big - 1
big * j
l + i
l * l
y + y
y * 2
-big
-y
abs(big)
abs(l)
i / j
d / j
x / d
f / f
f + i
f * f
i div j
l div i
big div -1
m div j
w div m
d div 2
i % j
d % j
x % 2
m % j
m % 0.3
w % m
pmod(i, j)
pmod(d, j)
pmod(m, 0.7)
pmod(big, 7)
mod(l, i)
i / 0
m + m
m - i
m + 1
m * 100
m * m
m * i
m * l
m / 3
m / j
i / m
m / m
1 / m
m + d
m * f
m * 1.5 / 7
m + 1L
m * 2Y
w + w
w + m
w - l
w * w
w * m
w * 2
w / 3
w / w
m / w
w / m
w * w * w
cast(l as decimal(38,0)) + w
cast(l as decimal(38,0)) * l
cast(l as decimal(38,0)) / w
w > l
w = 3
m < 1.251
m = d
f = 0.1
i = f
try_add(big, i)
try_subtract(l, i)
try_multiply(big, j)
try_divide(i, j)
try_divide(m, j)
try_mod(i, j)
try_multiply(w, w)
try_add(d, x)
i & j
i | big
i ^ l
~i
shiftleft(big, i)
shiftright(big, i)
shiftrightunsigned(big, i)
shiftleft(l, i)
shiftrightunsigned(l, j)
i << 2 + 1
i | j & 6 ^ 1
big >>> j + 3 >> 1
bit_count(i)
bit_count(y)
bit_count(l)
bit_get(big, i)
round(d)
round(d, 2)
round(x, 1)
round(d, -1)
round(x, -3)
round(f, 1)
bround(d)
bround(d, 2)
round(m)
round(m, 1)
round(m, 5)
round(m, -1)
bround(m, 1)
bround(m, -1)
round(w, 2)
bround(w, 2)
round(big, -2)
bround(big, -2)
round(i, 1)
round(y, -1)
round(d / 3, 10)
ceil(d)
floor(x)
ceil(m)
floor(m)
floor(w)
ceil(i)
ceil(m, 1)
floor(m, -1)
floor(d, 2)
ceil(big, -2)
rint(d)
rint(x)
sign(x)
sign(m)
b and i > 0
b or i > 0
j <> 0 and i / j > 1
j = 0 or i div j > 1
not b
b is true
b is not false
b is unknown
i <=> j
i is distinct from j
i between j and 5
i not between 0 and m
i in (1, NULL)
i not in (1, j)
(i, j) in ((1, 2), (0, -2))
x = x
x > 1e308
x = 0
s < u
a = a2
a < a2
st <= struct(1, 'a')
i = 1 is null
i + 1 || j
case when i > 0 then 'p' when i < 0 then 'n' end
case i when 1 then 1.5 when NULL then 2 else j end
if(j = 0, NULL, i / j)
nullif(i, j)
nullif(m, 0)
nvl(i, d)
nvl2(s, i, m)
nanvl(x, d)
isnan(x)
greatest(i, j, m)
least(s, u)
greatest(x, d)
greatest(a, a2)
zeroifnull(m)
nullifzero(d)
equal_null(a, a2)
decode(i, 1, 'one', NULL, 'none', 'other')
assert_true(i > -5)
if(i > 5, raise_error('big'), i)
