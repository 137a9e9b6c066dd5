-- NEXMark's queries, each after a line with its name. Their columns are in the order in which nexmark_queries.go hashes ours.
-- A row replaces the one before it that has the same key_ columns. A row with a weight counts as that many rows.

-- q0
SELECT auction, bidder, price, ts, extra FROM bid;

-- q1
SELECT auction, bidder, 0.908e0 * price, ts, extra FROM bid;

-- q2
SELECT auction, price FROM bid WHERE MOD(auction, 123) = 0;

-- q3
SELECT p.name, p.city, p.state, a.id
FROM auction a JOIN person p ON a.seller = p.id
WHERE a.category = 10 AND p.state IN ('OR', 'ID', 'CA');

-- q4
SELECT category AS key_category, CAST(SUM(price) AS DOUBLE) / COUNT(*)
FROM (SELECT category, MAX(price) AS price FROM valid_bid GROUP BY id, category)
GROUP BY category;

-- q5
WITH counts AS (
  SELECT window_start, window_end, auction, COUNT(*) AS bids
  FROM TABLE(HOP(TABLE timed_bid, DESCRIPTOR(ts), INTERVAL '2' SECOND, INTERVAL '10' SECOND))
  GROUP BY window_start, window_end, auction
), most AS (
  SELECT window_start, window_end, MAX(bids) AS bids FROM counts GROUP BY window_start, window_end
)
SELECT c.window_start, c.auction, c.bids
FROM counts c JOIN most m ON c.window_start = m.window_start AND c.window_end = m.window_end AND c.bids >= m.bids;

-- q6
SELECT seller AS key_seller, CAST(SUM(price) AS DOUBLE) / COUNT(*)
FROM (SELECT seller, price, ROW_NUMBER() OVER (PARTITION BY seller ORDER BY bid_ts DESC, id) AS recency FROM winning_bid)
WHERE recency <= 11
GROUP BY seller;

-- q7
-- A window join costs less than an interval join. The second half adds the bids at a window's very end.
WITH bids AS (
  SELECT * FROM TABLE(TUMBLE(TABLE timed_bid, DESCRIPTOR(ts), INTERVAL '10' SECOND))
), highest AS (
  SELECT window_start, window_end, MAX(price) AS price FROM bids GROUP BY window_start, window_end
), on_edges AS (
  SELECT auction, bidder, price, channel, url, CAST(ts AS TIMESTAMP(3)) AS ts, extra FROM bids WHERE ts = window_start
)
SELECT h.window_end, b.auction, b.bidder, b.price, b.channel, b.url, CAST(b.ts AS TIMESTAMP(3)), b.extra
FROM bids b JOIN highest h ON b.window_start = h.window_start AND b.window_end = h.window_end AND b.price >= h.price
UNION ALL
SELECT h.window_end, b.auction, b.bidder, b.price, b.channel, b.url, b.ts, b.extra
FROM on_edges b JOIN highest h ON b.ts = h.window_end AND b.price = h.price;

-- q8
WITH joined AS (
  SELECT window_start, window_end, id, name
  FROM TABLE(TUMBLE(TABLE timed_person, DESCRIPTOR(ts), INTERVAL '10' SECOND))
), sellers AS (
  SELECT window_start, window_end, seller
  FROM TABLE(TUMBLE(TABLE timed_auction, DESCRIPTOR(ts), INTERVAL '10' SECOND))
  GROUP BY window_start, window_end, seller
)
SELECT p.id, p.window_start, p.name
FROM joined p JOIN sellers s ON p.id = s.seller AND p.window_start = s.window_start AND p.window_end = s.window_end;

-- q9
SELECT id AS key_id, item, description, initial_bid, reserve, ts, expires, seller, category, extra,
  bidder, price, channel, url, bid_ts, bid_extra
FROM winning_bid;

-- q10
INSERT INTO csv_files
SELECT auction, bidder, price, ts, extra, DATE_FORMAT(ts, 'yyyy-MM-dd'), DATE_FORMAT(ts, 'HH-mm') FROM bid;

-- q11
SELECT bidder, window_start, window_end - INTERVAL '10' SECOND, COUNT(*)
FROM TABLE(SESSION(TABLE timed_bid PARTITION BY bidder, DESCRIPTOR(ts), INTERVAL '10' SECOND))
GROUP BY bidder, window_start, window_end;

-- q12
SELECT bidder, COUNT(*) AS weight
FROM TABLE(TUMBLE(TABLE lingering_bid, DESCRIPTOR(arrival), INTERVAL '10' SECOND))
GROUP BY bidder, window_start, window_end;

-- q13
SELECT b.auction, b.bidder, b.price, b.channel, b.url, b.ts, b.extra, s.label
FROM arriving_bid b JOIN side_input FOR SYSTEM_TIME AS OF b.arrival AS s ON MOD(b.auction, 10000) = s.id;

-- q14
SELECT auction, bidder, euros, ts, extra,
  CASE WHEN HOUR(ts) BETWEEN 8 AND 18 THEN 'day' WHEN HOUR(ts) >= 20 OR HOUR(ts) <= 6 THEN 'night' ELSE 'other' END,
  count_c(extra)
FROM (SELECT *, 0.908e0 * price AS euros FROM bid)
WHERE euros > 1e6 AND euros < 50e6;

-- q15
SELECT on_day AS key_day,
  COUNT(*), COUNT(*) FILTER (WHERE low),
  COUNT(*) FILTER (WHERE middle), COUNT(*) FILTER (WHERE high),
  COUNT(DISTINCT bidder), COUNT(DISTINCT bidder) FILTER (WHERE low),
  COUNT(DISTINCT bidder) FILTER (WHERE middle), COUNT(DISTINCT bidder) FILTER (WHERE high),
  COUNT(DISTINCT auction), COUNT(DISTINCT auction) FILTER (WHERE low),
  COUNT(DISTINCT auction) FILTER (WHERE middle), COUNT(DISTINCT auction) FILTER (WHERE high)
FROM banded_bid GROUP BY on_day;

-- q16
SELECT channel AS key_channel, on_day AS key_day, FLOOR(MAX(ts) TO MINUTE),
  COUNT(*), COUNT(*) FILTER (WHERE low),
  COUNT(*) FILTER (WHERE middle), COUNT(*) FILTER (WHERE high),
  COUNT(DISTINCT bidder), COUNT(DISTINCT bidder) FILTER (WHERE low),
  COUNT(DISTINCT bidder) FILTER (WHERE middle), COUNT(DISTINCT bidder) FILTER (WHERE high),
  COUNT(DISTINCT auction), COUNT(DISTINCT auction) FILTER (WHERE low),
  COUNT(DISTINCT auction) FILTER (WHERE middle), COUNT(DISTINCT auction) FILTER (WHERE high)
FROM banded_bid GROUP BY channel, on_day;

-- q17
SELECT auction AS key_auction, on_day AS key_day,
  COUNT(*), COUNT(*) FILTER (WHERE low),
  COUNT(*) FILTER (WHERE middle), COUNT(*) FILTER (WHERE high),
  MIN(price), MAX(price), SUM(price), CAST(SUM(price) AS DOUBLE) / COUNT(*)
FROM banded_bid GROUP BY auction, on_day;

-- q18
SELECT auction AS key_auction, bidder AS key_bidder, price, channel, url, ts, extra
FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY bidder, auction ORDER BY ts DESC) AS recency FROM timed_bid)
WHERE recency = 1;

-- q19
-- Flink's manual advises leaving the rank out, so that a new bid does not update every row below it.
SELECT auction, bidder, price, channel, url, ts, extra
FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY auction ORDER BY price DESC) AS place FROM bid)
WHERE place <= 10;

-- q20
SELECT a.*, b.bidder, b.price, b.channel, b.url, b.ts AS bid_ts, b.extra AS bid_extra
FROM bid b JOIN auction a ON b.auction = a.id
WHERE a.category = 10;

-- q21
SELECT auction, bidder, price, channel,
  CASE LOWER(channel) WHEN 'apple' THEN '0' WHEN 'google' THEN '1' WHEN 'facebook' THEN '2' WHEN 'baidu' THEN '3'
    ELSE REGEXP_EXTRACT(url, '&channel_id=([^&]*)', 1) END
FROM bid
WHERE LOWER(channel) IN ('apple', 'google', 'facebook', 'baidu') OR POSITION('&channel_id=' IN url) > 0;

-- q22
SELECT auction, bidder, price, channel, SPLIT_INDEX(url, '/', 3), SPLIT_INDEX(url, '/', 4), SPLIT_INDEX(url, '/', 5) FROM bid;
