"""The queries in DuckDB's SQL. A column `key` is the record's key, `start` its window's, and the rest is its value."""

from typing import NamedTuple


class Query(NamedTuple):
    sql: str
    is_table: bool = False  # Only each key's last value counts.
    is_suppressed: bool = False  # Only closed windows count. Their `stop` is a column too.


# `seq` is a bid's place in the order of arrival.
VIEWS = """
CREATE MACRO fields_of(b) AS {'auction': b.auction, 'bidder': b.bidder, 'price': b.price, 'channel': b.channel,
                              'url': b.url, 'dateTime': b.dateTime, 'extra': b.extra};
CREATE VIEW ranked AS
  SELECT a AS auction, b AS bid, row_number() OVER (PARTITION BY a.id ORDER BY b.price DESC, b.seq) AS place
  FROM auctions a JOIN bids b ON b.auction = a.id AND b.dateTime BETWEEN a.dateTime AND a.expires;
CREATE VIEW winners AS SELECT unnest(auction), bid FROM ranked WHERE place = 1;
"""
PLAIN = "auction, bidder, price, dateTime, extra"
DAY = "dateTime // 86400000 * 86400000 AS start"
PERIOD = "dateTime // 10000 * 10000"


def in_ranks(function: str, name: str) -> str:
    ranks = ["price < 10000", "price >= 10000 AND price < 1000000", "price >= 1000000"]
    ranked = [f"{function} FILTER ({rank}) AS rank{n}{name.title()}" for n, rank in enumerate(ranks, 1)]
    return ", ".join([f"{function} AS {name}", *ranked])


COUNTS = in_ranks("count(*)", "bids")
DISTINCT = f"{in_ranks('count(DISTINCT bidder)', 'bidders')}, {in_ranks('count(DISTINCT auction)', 'auctions')}"

QUERIES = {
    0: Query(f"SELECT {PLAIN} FROM bids"),
    1: Query("SELECT auction, bidder, 0.908 * price AS price, dateTime, extra FROM bids"),
    2: Query("SELECT auction, price FROM bids WHERE auction % 123 = 0"),
    3: Query(
        """SELECT a.id AS key, name, city, state, a.id AS auction FROM auctions a JOIN persons p ON a.seller = p.id
        WHERE category = 10 AND state IN ('OR', 'ID', 'CA')""",
        is_table=True,
    ),
    4: Query("SELECT category AS key, avg(bid.price) AS average FROM winners GROUP BY category", is_table=True),
    5: Query(
        """WITH counts AS (
          SELECT auction, (dateTime // 2000 - back) * 2000 AS start, count(*) AS bids
          FROM bids, range(5) hops(back) GROUP BY ALL)
        SELECT *, start + 10000 AS stop FROM counts QUALIFY bids = max(bids) OVER (PARTITION BY start)""",
        is_suppressed=True,
    ),
    6: Query(
        """SELECT seller AS key, avg(bid.price) AS average
        FROM (FROM winners QUALIFY row_number() OVER (PARTITION BY seller ORDER BY expires DESC) <= 10)
        GROUP BY seller""",
        is_table=True,
    ),
    7: Query(
        f"""SELECT {PLAIN}, {PERIOD} AS start, start + 10000 AS stop FROM bids
        QUALIFY price = max(price) OVER (PARTITION BY {PERIOD})""",
        is_suppressed=True,
    ),
    8: Query(
        f"""SELECT id AS key, name, {PERIOD} AS start FROM persons
        WHERE (id, {PERIOD}) IN (SELECT (seller, {PERIOD}) FROM auctions)""",
        is_table=True,
    ),
    9: Query(
        """SELECT id AS key, * EXCLUDE (bid), {'auction': bid.auction, 'bidder': bid.bidder, 'price': bid.price,
        'dateTime': bid.dateTime, 'extra': bid.extra} AS bid FROM winners""",
        is_table=True,
    ),
    10: Query(f"SELECT strftime(epoch_ms(dateTime), 'dt=%Y-%m-%d/hm=%H:%M') AS key, {PLAIN} FROM bids"),
    11: Query(
        """WITH gaps AS (
          SELECT *, coalesce(dateTime - lag(dateTime) OVER (PARTITION BY bidder ORDER BY seq) > 10000, false) AS opens
          FROM bids),
        sessions AS (SELECT *, sum(opens::INT) OVER (PARTITION BY bidder ORDER BY seq) AS session FROM gaps)
        SELECT bidder AS key, min(dateTime) AS start, max(dateTime) AS stop, count(*) AS bids
        FROM sessions GROUP BY bidder, session""",
        is_suppressed=True,
    ),
    12: Query("SELECT bidder AS key, count(*) AS bids FROM bids GROUP BY bidder", is_table=True),
    13: Query("SELECT auction, bidder, price, dateTime, s.value FROM bids JOIN side_input s ON auction % 10000 = s.id"),
    14: Query(
        """SELECT auction, bidder, 0.908 * price AS price, dateTime, extra,
          CASE WHEN hour(epoch_ms(dateTime)) BETWEEN 8 AND 18 THEN 'dayTime'
               WHEN hour(epoch_ms(dateTime)) IN (7, 19) THEN 'otherTime' ELSE 'nightTime' END AS timeOfDay,
          length(extra) - length(replace(extra, 'c', '')) AS cs
        FROM bids WHERE 0.908 * bids.price > 1000000 AND 0.908 * bids.price < 50000000"""
    ),
    15: Query(f"SELECT {DAY}, {COUNTS}, {DISTINCT} FROM bids GROUP BY ALL", is_table=True),
    16: Query(
        f"""SELECT channel AS key, {DAY}, max(strftime(epoch_ms(dateTime), '%H:%M')) AS minute, {COUNTS}, {DISTINCT}
        FROM bids GROUP BY ALL""",
        is_table=True,
    ),
    17: Query(
        f"""SELECT auction AS key, {DAY}, {COUNTS}, min(price) AS least, max(price) AS most, avg(price) AS average,
        sum(price) AS total FROM bids GROUP BY ALL""",
        is_table=True,
    ),
    18: Query(
        """SELECT bidder || '/' || auction AS key, * EXCLUDE (seq) FROM bids
        QUALIFY row_number() OVER (PARTITION BY bidder, auction ORDER BY dateTime DESC, seq DESC) = 1""",
        is_table=True,
    ),
    19: Query(
        """SELECT auction AS key, list(fields_of(b) ORDER BY price DESC, seq)[:10] AS top
        FROM bids b GROUP BY auction""",
        is_table=True,
    ),
    20: Query(
        "SELECT fields_of(b) AS bid, a AS auction FROM bids b JOIN auctions a ON b.auction = a.id WHERE category = 10"
    ),
    21: Query(
        """FROM (SELECT auction, bidder, price, channel,
          CASE lower(channel) WHEN 'apple' THEN '0' WHEN 'google' THEN '1' WHEN 'facebook' THEN '2'
            WHEN 'baidu' THEN '3'
            ELSE nullif(split_part(split_part(url, '&channel_id=', 2), '&', 1), '') END AS channelId
          FROM bids) WHERE channelId IS NOT NULL"""
    ),
    22: Query(
        """SELECT auction, bidder, price, channel, split_part(url, '/', 4) AS dir1, split_part(url, '/', 5) AS dir2,
        split_part(url, '/', 6) AS dir3 FROM bids"""
    ),
}
