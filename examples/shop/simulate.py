"""Plays the systems that the lake reads: the shop's database, a carrier's files and a bank's API.

python simulate.py week          plays seven days, and runs Millpond after each
python simulate.py day           plays one more day
python simulate.py serve         serves the API until you stop it
"""

import argparse
import csv
import json
import os
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from datetime import date, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

PROJECT = Path(__file__).resolve().parent
SOURCES = PROJECT / "sources"
FIRST_DAY = date(2024, 3, 4)
ORDERS_A_DAY = 6
NAMES = ["Ada", "Ben", "Cleo", "Dan", "Eve"]
CITIES = ["Bern", "Lyon", "Porto"]

TABLES = """
create table if not exists customers (id integer primary key, name text, email text, city text);
create table if not exists orders (
  id integer primary key, customer_id integer, ordered_at timestamp, amount decimal(10,2), currency text,
  status text, updated_at timestamp
);
create table if not exists rates (day date, currency text, in_euros real);
"""


def open_database() -> sqlite3.Connection:
    SOURCES.mkdir(exist_ok=True)
    database = sqlite3.connect(SOURCES / "shop.db")
    database.executescript(TABLES)
    return database


def play_day() -> date:
    """Lets one more day pass in all three systems, and returns its date."""
    with closing(open_database()) as database, database:
        [(number,)] = database.execute("select count(distinct day) from rates")
        day = FIRST_DAY + timedelta(days=number)
        change_customers(database, number)
        order_ids = take_orders(database, number, day)
        rates = [(str(day), "EUR", 1), (str(day), "CHF", round(1.04 + number % 3 / 100, 2))]
        database.executemany("insert into rates values (?, ?, ?)", rates)
    report_parcels(order_ids, day)
    return day


def change_customers(database: sqlite3.Connection, number: int) -> None:
    """Signs up the customers on the first day. After that, one moves on every second day."""
    if number == 0:
        for index, name in enumerate(NAMES):
            customer = (index + 1, name, f"{name.lower()}@example.com", CITIES[index % len(CITIES)])
            database.execute("insert into customers values (?, ?, ?, ?)", customer)
    elif number % 2 == 0:
        move = (CITIES[(number + 1) % len(CITIES)], number % len(NAMES) + 1)
        database.execute("update customers set city = ? where id = ?", move)


def take_orders(database: sqlite3.Connection, number: int, day: date) -> range:
    """Cancels yesterday's last order, adds today's, and returns their ids."""
    last_id = number * ORDERS_A_DAY
    database.execute(
        "update orders set status = 'cancelled', updated_at = ? where id = ?", (f"{day} 08:00:00", last_id)
    )
    customer_ids = [row[0] for row in database.execute("select id from customers order by id")]
    order_ids = range(last_id + 1, last_id + 1 + ORDERS_A_DAY)
    for hour, order_id in enumerate(order_ids, start=10):
        time = f"{day} {hour}:00:00"
        customer_id = customer_ids[order_id % len(customer_ids)]
        currency = "CHF" if order_id % 3 == 0 else "EUR"
        database.execute(
            "insert into orders (id, customer_id, ordered_at, amount, currency, status, updated_at)"
            " values (?, ?, ?, ?, ?, 'paid', ?)",
            (order_id, customer_id, time, 20 + order_id * 7 % 50, currency, time),
        )
    return order_ids


def report_parcels(order_ids: range, day: date) -> None:
    folder = SOURCES / "carrier" / f"day={day}"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "parcels.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["order_id", "carrier", "cost"])
        writer.writerows([order_id, "post", f"{4 + order_id % 4}.50"] for order_id in order_ids)


class RatesHandler(BaseHTTPRequestHandler):
    """Answers `GET /rates?since=DAY` with the rates from that day on."""

    def do_GET(self) -> None:
        [since] = parse_qs(urlsplit(self.path).query).get("since", [""])
        with closing(open_database()) as database:
            database.row_factory = sqlite3.Row
            rates = [dict(row) for row in database.execute("select * from rates where day >= ?", (since,))]
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"rates": rates}).encode())

    def log_message(self, format: str, *arguments: object) -> None:
        """Keeps requests out of the output."""


def millpond(*arguments: str) -> None:
    """Runs a command on this project, and exits if it fails."""
    print("\n$ millpond", *arguments, flush=True)
    status = subprocess.call([sys.executable, "-m", "millpond", *arguments], cwd=PROJECT)
    if status:
        sys.exit(status)


def play_week(server: HTTPServer) -> None:
    os.environ["RATES_URL"] = f"http://127.0.0.1:{server.server_port}/rates"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    for _ in range(7):
        next_night = f"{play_day() + timedelta(days=1)}T02:30"
        millpond("run", "--reference-time", next_night)
    millpond("sql", "select * from daily_revenue order by day")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", choices=["week", "day", "serve"])
    parser.add_argument("--port", type=int, default=8642, help="the API's port, if RATES_URL is to name another")
    arguments = parser.parse_args()
    if arguments.command == "day":
        print(play_day())
        return
    with HTTPServer(("127.0.0.1", arguments.port), RatesHandler) as server:
        if arguments.command == "week":
            play_week(server)
        else:
            server.serve_forever()


if __name__ == "__main__":
    main()
