"""The data objects that report on the project."""


def test_exporters_list_the_project(lake):
    lake.configure("""
        dataObjects {
          objects.type = DataObjectsExporterDataObject
          steps.type = ActionsExporterDataObject
          out { type = CsvFileDataObject, path = out, metadata { layer = meta, tags = [a, b] } }
        }
        actions.export { type = CopyAction, inputId = objects, outputId = out, metadata.feed = docs }
    """)
    lake.run()
    assert lake.sql("select id, type, layer, tags, path from out where id = 'out'") == [
        ("out", "CsvFileDataObject", "meta", "a,b", "out")
    ]
    assert lake.sql("select id, feed, inputId, outputId, persist from steps") == [
        ("export", "docs", "objects", "out", "false")
    ]


def test_key_violators_are_repeats_and_nulls_but_not_versions(lake, sqlite):
    sqlite.sql(
        "create table sales (id int, v text)",
        "insert into sales values (1, 'a'), (1, 'b'), (2, 'c'), (null, 'd')",
        "create table history (id int, dl_ts_delimited timestamp)",
        "insert into history values (1, '2024-01-01'), (1, '9999-12-31')",
    )
    tables = "\n".join(
        f"{name} {{ type = JdbcTableDataObject, connectionId = db, table {{ name = {name}, primaryKey = [id] }} }}"
        for name in ("sales", "history", "absent")
    )
    lake.configure(f"""
        {sqlite.connection()}
        dataObjects {{
          {tables}
          nested.type = PKViolatorsDataObject
          flat {{ type = PKViolatorsDataObject, flattenOutput = true }}
        }}
    """)
    found = lake.sql("select data_object_id, db, key[0].column_value, data[0].column_value from nested")
    assert found == [("sales", "main", None, "d"), ("sales", "main", "1", "a"), ("sales", "main", "1", "b")]
    assert lake.sql("select key, data from flat")[0] == ("[{id, 1}]", "[{v, a}]")
