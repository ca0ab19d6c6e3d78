"""Makes the archive of a mutation log that release 0.1.0 wrote. It is run as `make_lake.py` is."""

from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
from upgrade.archive import MUTATIONS, pack
from upgrade.make_lake import hide_the_folder

import millpond

SCRIPT = """
CREATE TABLE Sale (
  id STRING NOT NULL METADATA FROM 'uuid', amount INT NOT NULL, sold TIMESTAMP_LTZ(3) NOT NULL,
  seen TIMESTAMP_LTZ(3) NOT NULL METADATA FROM 'timestamp', WATERMARK FOR sold AS sold
);
Hourly := SELECT HOUR(window_start) AS `hour`, SUM(amount) AS amount
  FROM TABLE(TUMBLE(TABLE Sale, DESCRIPTOR(sold), INTERVAL '1' HOUR)) GROUP BY window_start, window_end ORDER BY `hour`;
"""
SELL = 'mutation { Sale(event: {amount: %d, sold: "2024-01-01T%s:00Z"}) { id seen amount } }'

if __name__ == "__main__":
    with TemporaryDirectory(prefix="lake-") as temporary:
        root = Path(temporary, "sales")
        root.mkdir()
        (root / "main.sqrl").write_text(SCRIPT)
        with millpond.load(root).serve(port=0) as server:
            sales = [(1, "09:10"), (2, "10:10"), (4, "09:20")]
            replies = [httpx.post(server.url, json={"query": SELL % sale}, trust_env=False).text for sale in sales]
        (root / "replies.txt").write_text("\n".join(replies))
        millpond.load(root).run()
        hide_the_folder(Path(temporary))
        pack(Path(temporary), MUTATIONS)
