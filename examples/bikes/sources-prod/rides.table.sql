CREATE TABLE Rides (
  id BIGINT NOT NULL,
  rider STRING NOT NULL,
  kind STRING NOT NULL,
  started TIMESTAMP_LTZ(3) NOT NULL,
  minutes BIGINT NOT NULL,
  WATERMARK FOR started AS started - INTERVAL '1' MINUTE
) WITH (
  'connector' = 'kafka',
  'topic' = 'rides',
  'properties.bootstrap.servers' = '${KAFKA_BROKERS}',
  'format' = 'json'
);
