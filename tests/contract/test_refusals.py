"""What a caller is told of a value of the wrong kind."""

import pytest

from haizead.contract.calls import NewLease, OneMachine, RepeatFields
from haizead.contract.fields import read
from haizead.features.usage.shapes import UsageQuestion
from haizead.features.users.shapes import NewUser
from haizead.formats.errors import InputError


@pytest.mark.parametrize(
    ("shape", "field", "wrong", "wanted"),
    [
        (NewLease, "duration", [60], "a number of seconds, or text such as 90m"),
        (NewLease, "duration", True, "a number of seconds, or text such as 90m"),
        (NewLease, "image", 7, "a name, or a mapping with an id and a size"),
        (NewUser, "projects", 7, "a project, a list of them, or a mapping of each to a role"),
        (OneMachine, "machine", [1], "a name or a number"),
        (UsageQuestion, "by", 7, "user, month, or a list of both"),
        (RepeatFields, "except", 7, "a date, or a list of them"),
    ],
)
def test_a_field_that_takes_several_kinds_names_them_all(shape, field, wrong, wanted):
    with pytest.raises(InputError) as refusal:
        read(shape, {field: wrong})
    assert f"{field}: must be {wanted}, not {wrong}" in str(refusal.value).splitlines()


@pytest.mark.parametrize("field", ["ssh_key", "user_data"])
def test_a_list_in_place_of_a_long_text_is_not_blamed_on_its_length_or_repeated(field):
    with pytest.raises(InputError, match=f"^{field}: must be one piece of text$"):
        read(NewLease, {field: ["secret"]})
