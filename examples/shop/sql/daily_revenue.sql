select day, count(*) as orders, sum(euros) as revenue
from sales
group by day
