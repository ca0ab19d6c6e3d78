select city, count(*) as customers, sum(credit) as credit
from customers
where year(dl_ts_delimited) = 9999
group by city
