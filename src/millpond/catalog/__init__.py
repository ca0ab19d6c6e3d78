"""The catalog: a site of the lake's elements, lineage and runs, and the description of every option."""
