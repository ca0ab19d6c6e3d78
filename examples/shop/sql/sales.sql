select
  o.id as order_id,
  o.customer_id,
  date(o.ordered_at) as day,
  cast(round(o.amount * r.in_euros, 2) as decimal(10, 2)) as euros
from orders o
left join rates r on r.currency = o.currency and r.day = date(o.ordered_at)
where o.status <> 'cancelled'
