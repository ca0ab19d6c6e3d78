CREATE TABLE Rides (
  WATERMARK FOR started AS started - INTERVAL '1' MINUTE
) LIKE `rides.jsonl`;
