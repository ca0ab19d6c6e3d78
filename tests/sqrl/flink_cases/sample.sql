CREATE TABLE t (
  id INT, g INT, i INT, j INT, b BIGINT, ti TINYINT, d DECIMAL(10, 3), wide DECIMAL(38, 18), x DOUBLE, fl FLOAT,
  s STRING, p STRING, num STRING, tt STRING, ok BOOLEAN,
  dt DATE, ts TIMESTAMP(3), ts2 TIMESTAMP(6), lt TIMESTAMP_LTZ(3), early TIMESTAMP(3),
  a ARRAY<INT>, a2 ARRAY<INT>, sa ARRAY<STRING>, m MAP<STRING, INT>, r ROW<n INT, w STRING>, doc STRING
) WITH ('connector' = 'filesystem', 'format' = 'json', 'path' = 'sample.json', 'json.timestamp-format.standard' = 'ISO-8601')
