"""What has changed in a Delta table, and the marks that say how far its writers have come."""
