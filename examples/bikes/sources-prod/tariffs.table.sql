CREATE TABLE Tariffs (
  kind STRING NOT NULL,
  cents BIGINT NOT NULL,
  valid_from TIMESTAMP_LTZ(3) NOT NULL,
  WATERMARK FOR valid_from AS valid_from
) WITH (
  'connector' = 'jdbc',
  'url' = '${TARIFFS_URL}',
  'table-name' = 'tariffs'
);
