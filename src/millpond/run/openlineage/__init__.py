"""Tells a lineage server of runs, in the events of OpenLineage."""
