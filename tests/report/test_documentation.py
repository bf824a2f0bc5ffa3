import pytest
from msgspec import Struct

from kernelbot.model import result, snapshot
from tests.support import ROOT

DOCUMENTS = [
    value
    for module in (snapshot, result)
    for value in vars(module).values()
    if isinstance(value, type) and issubclass(value, Struct) and not value.__struct_config__.array_like
]


@pytest.mark.parametrize("document", sorted({*DOCUMENTS} - {Struct}, key=str))
def test_every_json_key_is_documented(document):
    page = "".join(path.read_text().partition("\n## JSON\n")[2] for path in ROOT.glob("docs/*.md"))

    assert [key for key in document.__struct_fields__ if f"`{key}`" not in page] == []
