"""Creates the SQLite database that the test profile imports from."""

import sqlite3
from contextlib import closing
from pathlib import Path

with closing(sqlite3.connect(Path(__file__).with_name("shop.db"))) as database:
    database.executescript("""
        drop table if exists customers;
        drop table if exists orders;
        create table customers (id integer primary key, name text);
        create table orders (id integer primary key, customer_id integer, cents integer);
        insert into customers values (1, 'Alder Bakery'), (2, 'Birch Cycles');
        insert into orders values (1, 1, 1250), (2, 1, 800), (3, 2, 4300), (4, 2, 0);
    """)
