def transfer(lake, action="", target=""):
    source, target = "type = RawFileDataObject", f"type = CsvFileDataObject, {target}"
    lake.one_action(f"type = FileTransferAction, {action}", source=source, target=target)


def test_names_fit_the_output_and_old_files_go(lake):
    transfer(lake)
    old = lake.write("src/old.csv", "old")
    lake.run()
    old.unlink()
    for name in ("src/a.txt", "src/b.csv.gz", "src/C.CSV", "src/.hidden"):
        lake.write(name, name)
    assert lake.run().actions["load"].metrics == {"files": 3}
    assert lake.files("out") == {"a.txt.csv": b"src/a.txt", "b.csv.gz": b"src/b.csv.gz", "C.CSV": b"src/C.CSV"}


def test_an_empty_source_leaves_the_output(lake):
    transfer(lake)
    (lake.root / "src").mkdir()
    lake.write("out/old.csv", "kept")
    lake.run()
    assert lake.files("out") == {"old.csv": b"kept"}


def test_append_keeps_other_files_and_may_refuse_a_taken_name(lake):
    transfer(lake, "overwrite = false", "saveMode = Append")
    for name in ("src/a.csv", "src/b.csv", "out/old.csv"):
        lake.write(name, "x")
    lake.run()
    assert sorted(lake.files("out")) == ["a.csv", "b.csv", "old.csv"]
    assert "out/a.csv exists" in lake.failure()


def test_two_files_never_become_one(lake):
    transfer(lake, 'filenameExtractorRegex = "-(.*)"')
    lake.write("src/1-a.csv", "x")
    lake.write("src/2-a.csv", "y")
    assert "two files would both become out/a.csv" in lake.failure()
