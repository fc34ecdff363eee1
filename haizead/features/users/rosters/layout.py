"""Which columns of a roster have the names, the addresses and the roles."""

import re
from collections.abc import Callable, Mapping, Sequence

from haizead.features.users.rosters import words
from haizead.features.users.rosters.header import is_address
from haizead.formats.errors import InputError
from haizead.formats.tables.columns import MOST_COLUMNS, chosen_places, listed, normalized_name
from haizead.formats.text import UNDECODED
from haizead.formats.validation import quoted

FIELDS = "name", "email", "role"
_ROWS_SAMPLED = 200


class Layout:
    """A column is taken by the user's choice, by its heading, or by cells that leave no doubt."""

    def __init__(self, labels: list[str], rows: Sequence[list[str]], choices: Mapping[str, str]) -> None:
        self._labels, self._rows = labels, rows[:_ROWS_SAMPLED]
        self._width = min(MOST_COLUMNS, max(map(len, [labels, *self._rows])))
        self._names = [normalized_name(label) for label in labels[:MOST_COLUMNS]]
        self.notes: list[str] = []
        try:
            chosen = chosen_places(choices, labels + [""] * (self._width - len(labels)))
        except ValueError as error:
            raise InputError(str(error)) from None
        if not labels and "name" not in chosen:
            self._require_plain_list()
        login = chosen["name"] if "name" in chosen else self._headed(words.LOGINS, "name")
        self.email = chosen["email"] if "email" in chosen else self._email(login)
        self.has_logins = login is not None  # so rows with one name are surely of one person
        self.name = self._name_for_want_of_logins("name" not in chosen) if login is None else login
        self.role = chosen["role"] if "role" in chosen else self._role()
        self.own_names = [place for place, name in enumerate(self._names) if name in (*words.OWN_NAMES, *words.VAGUE)]

    @property
    def places(self) -> dict[str, int]:
        places = zip(FIELDS, (self.name, self.email, self.role), strict=True)
        return {field: place for field, place in places if place is not None}

    def heading(self, place: int) -> str:
        """As --column takes it."""
        label = self._labels[place] if place < len(self._labels) else ""
        return label[:100] if label and UNDECODED not in label and self._labels.count(label) == 1 else str(place + 1)

    def _require_plain_list(self) -> None:
        """With no header, the first row must be like the others, and a row must be of one person."""
        first, *others = self._cells(0) or [""]
        for test in str.isdigit, is_address, lambda cell: cell == cell.lower():
            if len(others) > 1 and all(map(test, others)) and not test(first):
                raise InputError(
                    f"{quoted(first)} may be a heading or a user; if it is a heading, give --column name=HEADING "
                    "with it, and if not, --column name=1"
                )
        for row in self._rows:
            if is_address(row[0]) and len({cell.lower().partition("@")[0] for cell in row if is_address(cell)}) > 1:
                raise InputError(
                    f"the row of {quoted(row[0])} has several addresses; give each person a row, "
                    "or choose with --column name=1 and --column email=2"
                )

    def _headed(self, known: Sequence[str], field: str) -> int | None:
        """One with no cells gives way to the next."""
        empty = None
        for name in filter(self._names.__contains__, known):
            places = [place for place, each in enumerate(self._names) if each == name and self._cells(place)]
            if len({tuple(self._cells(place)) for place in places}) > 1:
                raise InputError(self._in_doubt(places, field))
            if places:
                return places[0]
            empty = self._names.index(name) if empty is None else empty
        return empty

    def _email(self, login: int | None) -> int | None:
        if (headed := self._headed(words.ADDRESSES, "email")) is not None:
            return headed
        places = [place for place in range(self._width) if self._mostly(place, is_address)]
        if not self._labels and login is None and (1 in places or (not places and self._cells(1))):
            return 1  # a list with no header has a name and an address in each row
        if login is None or not self._labels:
            if len(places) > 1:
                raise InputError(self._in_doubt(places, "email"))
            return next(iter(places), None)
        others = [place for place in places if place != login]
        own = next((place for place in others if self._are_in_addresses(login, place)), None)
        if others and own is None:  # they may be those of parents or tutors
            self.notes.append(
                f"no addresses are taken; if they are the users' own, give {self._flag('email', others[0])}"
            )
        return own

    def _name_for_want_of_logins(self, may_be_vague: bool) -> int:
        vague = self._headed(words.VAGUE, "name") if self._labels else 0
        if vague is not None and may_be_vague and not self._has_no_logins(vague):
            self._require_no_doubt(vague)
            return vague
        if self.email is None:
            advice = "put logins in a column headed username, or choose their column with --column name=HEADING"
            there = f". There are {listed(self._labels)}" if self._labels else ""
            raise InputError(f"no column has user names or addresses; {advice}{there}")
        return self.email

    def _has_no_logins(self, place: int) -> bool:
        """It has people's own names, or the numbers of the rows."""
        cells = self._cells(place)
        if self.email is not None and self._are_in_addresses(place, self.email):
            return False
        is_counting = len(cells) > 1 and cells == [str(number + 1) for number in range(len(cells))]
        if self.email is not None and (
            is_counting or not cells or self._mostly(place, lambda cell: not cell.isascii())
        ):
            return True
        parts = [kind for kind in (words.GIVEN_NAMES, words.FAMILY_NAMES) if not set(kind).isdisjoint(self._names)]
        if len(parts) == 1 or (parts and not self._mostly(place, str.islower)):
            return True
        return self.email is not None and self._mostly(place, lambda cell: len(cell.split()) > 1 or "," in cell)

    def _require_no_doubt(self, place: int) -> None:
        """Words such as Holt may be logins, or surnames whose other part is in a column that we do not know."""
        if self.email == place or (self.email is not None and self._are_in_addresses(place, self.email)):
            return
        unknown = [each for each in range(self._width) if each != place and self._mostly(each, _is_own_name)]
        unknown = [each for each in unknown if not self._has_roles(each) and len(set(self._cells(each))) > 1]
        if unknown and self._mostly(place, _is_own_name):
            other = "another's heading"
            if self.email is not None and self._mostly(self.email, is_address):
                other = self._flag("name", self.email)
            raise InputError(
                f"the column {quoted(self.heading(place))} may have logins or people's own names; "
                f"say where the user names are, with {self._flag('name', place)} or {other}"
            )

    def _role(self) -> int | None:
        if (headed := self._headed(words.ROLES, "role")) is not None:
            return headed
        for place in range(self._width):
            roles = {words.ROLE_MEANINGS.get(normalized_name(cell)) for cell in self._cells(place)}
            is_own_name = place < len(self._names) and self._names[place] in words.OWN_NAMES
            if place != self.name and not is_own_name and self._has_roles(place) and roles - {"student", None}:
                raise InputError(
                    f"the column {quoted(self.heading(place))} seems to have roles; "
                    f"take it with {self._flag('role', place)}, or leave it with --column role="
                )
        return None

    def _has_roles(self, place: int) -> bool:
        return self._mostly(place, lambda cell: UNDECODED in cell or normalized_name(cell) in words.ROLE_MEANINGS)

    def _are_in_addresses(self, place: int, addresses: int) -> bool:
        """Whether most of its cells are what the address beside them has before its @."""
        pairs = [
            (row[place], row[addresses]) for row in self._rows if max(place, addresses) < len(row) and row[addresses]
        ]
        alike = [name for name, address in pairs if name.lower().lstrip("#") == address.lower().partition("@")[0]]
        return 2 * len(alike) > len(pairs)

    def _cells(self, place: int) -> list[str]:
        return [row[place] for row in self._rows if place < len(row) and row[place]]

    def _mostly(self, place: int, test: Callable[[str], bool]) -> bool:
        """Of at least half of its cells."""
        cells = self._cells(place)
        return bool(cells) and 2 * len(list(filter(test, cells))) >= len(cells)

    def _in_doubt(self, places: list[int], field: str) -> str:
        columns = " and ".join(quoted(self.heading(place)) for place in places[:10])
        return f"the columns {columns} may each give the {field}; choose one, as with {self._flag(field, places[0])}"

    def _flag(self, field: str, place: int) -> str:
        heading = self.heading(place)
        return f"--column {field}={heading if re.fullmatch(r'[A-Za-z0-9-]+', heading) else place + 1}"


def _is_own_name(cell: str) -> bool:
    return cell[0].isupper() and not re.search(r"[0-9@_]", cell)
