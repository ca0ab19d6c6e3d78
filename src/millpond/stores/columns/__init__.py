"""The columns of data objects: as declared, as last seen, and as they change."""
