"""Reads one file as the only data object of a project."""

import pytest
from scratch_project import ordered, tuples

import millpond


def read(lake, content, settings="", type_="Csv", name="a"):
    lake.configure(f"dataObjects.src {{ type = {type_}FileDataObject, path = src, {settings} }}")
    lake.write(f"src/{name if '.' in name else f'{name}.{type_.lower()}'}", content)
    return ordered(tuples(lake.query("select * from src")))


def refusal(*arguments, **options):
    with pytest.raises(millpond.MillpondError) as caught:
        read(*arguments, **options)
    return str(caught.value)
