import json

import pytest

from haizead.contract.json_writing import as_json
from haizead.contract.replies import Image


@pytest.mark.parametrize("name", ["plain", '"é\\😀', "a\N{LINE SEPARATOR}b", "half \ud800"])
def test_any_text_is_written_in_ascii_and_read_back(name):
    assert json.loads(as_json([Image(name, 2**70)]).decode("ascii")) == [{"id": name, "size": 2**70}]
