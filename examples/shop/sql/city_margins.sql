with postage as (
  select order_id, sum(cost) as cost
  from parcels
  group by order_id
)
select c.city, sum(s.euros) as revenue, coalesce(sum(p.cost), 0) as postage
from sales s
-- The current version of a customer is the one that has not ended.
left join customers c on c.id = s.customer_id and c.dl_ts_delimited = timestamp '9999-12-31'
left join postage p on p.order_id = s.order_id
group by c.city
