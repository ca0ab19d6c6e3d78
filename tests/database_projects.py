"""Projects with one action, into or out of a database."""


def into(lake, database, action="type = CopyAction", target="", key="id", sql=None):
    """The action `load`, from Parquet files to the table `out`."""
    transformers = f'transformers = [{{ type = SQLDfTransformer, code = """{sql}""" }}]' if sql else ""
    lake.configure(f"""
        {database.connection()}
        dataObjects.src {{ type = ParquetFileDataObject, path = src }}
        dataObjects.out {{
          type = JdbcTableDataObject, connectionId = db, table {{ name = sales, primaryKey = [{key}] }}
          {target}
        }}
        actions.load {{
          inputId = src, outputId = out, {action}
          {transformers}
        }}
    """)


def out_of(lake, database, source="", action="", table="name = sales"):
    """The action `load`, which appends the table `src` to a Delta table."""
    lake.configure(f"""
        {database.connection()}
        dataObjects.src {{
          type = JdbcTableDataObject, connectionId = db, table {{ {table} }}
          {source}
        }}
        dataObjects.out {{ type = DeltaLakeTableDataObject, path = out, table.name = out, saveMode = Append }}
        actions.load {{
          type = CopyAction, inputId = src, outputId = out
          {action}
        }}
    """)


def add(lake, text):
    lake.write("lake.conf", f"{(lake.root / 'lake.conf').read_text()}\n{text}")
