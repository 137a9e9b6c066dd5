-- What every query may use. The columns are in the order in which flink.go writes them.

CREATE TABLE person (
  id BIGINT, name STRING, email STRING, card STRING, city STRING, state STRING, ts TIMESTAMP(3), extra STRING,
  PRIMARY KEY (id) NOT ENFORCED
) WITH ('connector' = 'events', 'path' = '${events}/people');

CREATE TABLE auction (
  id BIGINT, item STRING, description STRING, initial_bid BIGINT, reserve BIGINT, ts TIMESTAMP(3), expires TIMESTAMP(3),
  seller BIGINT, category BIGINT, extra STRING,
  PRIMARY KEY (id) NOT ENFORCED
) WITH ('connector' = 'events', 'path' = '${events}/auctions');

CREATE TABLE bid (
  auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, url STRING, ts TIMESTAMP(3), extra STRING
) WITH ('connector' = 'events', 'path' = '${events}/bids');

CREATE TABLE side_input (id BIGINT, label STRING) WITH ('connector' = 'events', 'path' = '${events}/side-input');

-- Only the queries that need a clock pay for one.
CREATE TABLE timed_person (WATERMARK FOR ts AS ts - INTERVAL '4' SECOND) LIKE person;

CREATE TABLE timed_auction (WATERMARK FOR ts AS ts - INTERVAL '4' SECOND) LIKE auction;

CREATE TABLE timed_bid (WATERMARK FOR ts AS ts - INTERVAL '4' SECOND) LIKE bid;

CREATE TABLE arriving_bid (arrival AS PROCTIME()) LIKE bid;

CREATE TABLE lingering_bid WITH ('linger' = 'true') LIKE arriving_bid;

CREATE TABLE csv_files (
  auction BIGINT, bidder BIGINT, price BIGINT, ts TIMESTAMP(3), extra STRING, on_day STRING, in_minute STRING
) PARTITIONED BY (on_day, in_minute) WITH ('connector' = 'filesystem', 'path' = 'file://${files}', 'format' = 'csv');

CREATE VIEW valid_bid AS
SELECT a.*, b.bidder, b.price, b.channel, b.url, b.ts AS bid_ts, b.extra AS bid_extra
FROM auction a JOIN bid b ON a.id = b.auction
WHERE b.ts BETWEEN a.ts AND a.expires;

CREATE VIEW winning_bid AS
SELECT * FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY id ORDER BY price DESC, bid_ts) AS place FROM valid_bid)
WHERE place = 1;

CREATE VIEW banded_bid AS
SELECT *, FLOOR(ts TO DAY) AS on_day, price < 10000 AS low, price >= 10000 AND price < 1000000 AS middle, price >= 1000000 AS high
FROM bid;
