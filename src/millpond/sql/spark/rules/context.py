"""What a session knows of itself."""

from __future__ import annotations

import getpass

from millpond.sql.spark.rules.registry import rule
from millpond.sql.spark.translation.values import literal

rule("current_user session_user user", "-> string", lambda call: literal(getpass.getuser()))
rule("current_database current_schema", "-> string", "'default'")
rule("current_catalog", "-> string", "'spark_catalog'")
