CREATE TABLE Tariffs (
  WATERMARK FOR valid_from AS valid_from
) LIKE `tariffs.csv`;
