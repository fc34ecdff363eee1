"""Rosters, as spreadsheets and learning systems save them."""

# ruff: noqa: RUF001

import gzip

import pytest

from haizead.features.users.rosters.reading import read_roster
from haizead.formats.errors import InputError
from tests.support.spreadsheets import with_first_sheet_edited, workbook

ADA, BEN, CY = (f"{name}@example.org" for name in ("ada", "ben", "cy"))
CLEAN = [("ada", ADA, None), ("ben", None, None)]
CLASS = [["Username", "Email"], ["ada", ADA], ["ben"]]
CANVAS = (
    "Student,ID,SIS User ID,SIS Login ID,Section,Quiz (7)\n,,,,,Manual Posting\n  {},,,,,5\n"
    '"One, Ada",1,81,ada,A,4\n"Two, Ben",2,82,ben,A,5\n"{}",3,,{},A,\n'
).format


def read(content, sheet=None, **columns):
    return read_roster(content.encode() if isinstance(content, str) else content, columns, sheet)


def people(content, **options):
    return [entry[1:] for entry in read(content, **options).entries]


def names(content, **options):
    return [entry.name for entry in read(content, **options).entries]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (f'username,email,group\nada,{ADA},A\nben,{BEN},"\ncy,{CY},"\n', "joins the rows down to line 4"),
        (f'username;note;email\r\nada;"late;{ADA}\r\nben;;{BEN}\r\ncy;6";{CY}\r\n', "joins the rows down to line 4"),
        (f"ada,{ADA}\nben,{BEN}\nusername,email\nzoe,{CY}\n", "row 2: it may be a person, but the header is in row 3"),
        ("ada\nlogin\nzoe\n", "row 1: it may be a person, but the header is in row 2"),
    ],
)
def test_nobody_is_lost_between_stray_quotes_or_above_a_header_that_was_sorted(content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


def test_a_note_may_have_lines_and_a_title_may_be_one_word():
    assert names('networks\n\nusername,note,group\nada,"late, twice\nthen ill",A\nben,,B\n') == ["ada", "ben"]


@pytest.mark.parametrize(
    "content",
    [
        f"username,email\nada,{ADA}\nben,\n",
        f"Networks 101;;\r\n;;\r\nName;E-Mail;User name\r\nAda L\xe9;{ADA}; ADA \r\n;;\r\nBen;;Ben".encode("cp1252"),
        f'Full name\tLogin\tEmail address\n"Lovelace, Ada"\tada\t{ADA}\nBen\tben\n'.encode("utf-16"),
        f"\ufeffusername,email\nada,{ADA}\nben\n".encode("utf-16-be"),
        f'"Networks\nSpring",\nUsername,"Email\naddress"\nada,{ADA}\nben\n',
        f'"Networks" in spring\nUser:,teacher\nUsername,Email\nada,{ADA}\nben\n# the end\nTotal,2\n',
        f"Students,E-mail\nada,{ADA}\nben\n",
        f"ada,{ADA}\n\nben\nben\n",
        f"Student,SIS Login ID,Email,Lab 1\n    Points Possible,,,10\nAda L,ada,{ADA},9\nBen,ben,,7\n",
        f"Student,SIS Login ID,Email,Lab 1\n,,,Manual Posting\nPoints Possible,,,10\nA,ada,{ADA},\nB,ben,,\n",
        f"Users\rname,mail\rada,{ADA}\rben",
        f"OrgDefinedId,Username,Email,End-of-Line Indicator\n#1,#ada,{ADA},#\n#2,#ben,,#\n",
        f"Nom;Prénom;Nom d\u2019utilisateur;Courriel\nUn;Ada;ada\u200b;{ADA}\u00a0\nDeux;Ben;ben;\n",
        f'Логин,Posta\n="ada",{ADA}\nЛогин,Posta\nben,\n',
        f"| Username | Email |\n|---|---|\n| ada | {ADA} |\n| ben | |\n",
        f"Username,Email,Section\nada,{ADA},A\nben,,A\nada,{ADA},B\n",
        gzip.compress(f"username,email\nada,{ADA}\nben\n".encode()),
        workbook(Notes=[["Spring"]], Class=[["Networks"], [], *[[None, *row] for row in CLASS]]),
        with_first_sheet_edited(workbook(Class=CLASS), b'ref="A1:B3"', b'ref="A1:A1"'),
        workbook(lambda book: setattr(book["Old"], "sheet_state", "hidden"), Class=CLASS, Old=[["user"], ["cy"]]),
    ],
    ids=range(20),
)
def test_a_roster_is_read_as_people_save_it(content):
    assert people(content) == CLEAN


@pytest.mark.parametrize(
    ("header", "heading"),
    [
        ("Name;Vorname;E-Mail-Adresse", "E-Mail-Adresse"),
        ("Vorname,Nachname,E-Mail-Adresse,Gruppen", "E-Mail-Adresse"),
        ("Nombre,Apellido(s),Dirección de correo", "Dirección de correo"),
        ("Vezetéknév;Keresztnév;Levélcím", "Levélcím"),
        ("Students\nΕπώνυμο\tΌνομα\tΔιεύθυνση", "Διεύθυνση"),
    ],
)
def test_with_no_logins_the_addresses_are_the_names_in_any_language(header, heading):
    separator = next(filter(header.__contains__, ",;\t"))
    rows = [("One", "Ada", ADA), ("Two", "Ben", BEN), ("One", "Cy", CY)]
    roster = read("\n".join([header, *map(separator.join, rows)]))
    assert [entry[1:3] for entry in roster.entries] == [(ADA, ADA), (BEN, BEN), (CY, CY)]
    assert roster.columns == {"name": heading, "email": heading}


@pytest.mark.parametrize("header", ["Name,Email\n", "Student,Kontakt\n", ""])
@pytest.mark.parametrize("own_names", [("Ada One", "Ben Two"), ("山田", "田中"), ("1", "2")])
def test_peoples_own_names_and_the_numbers_of_rows_are_no_logins(header, own_names):
    assert names(f"{header}{own_names[0]},{ADA}\n{own_names[1]},{BEN}\n") == [ADA, BEN]


@pytest.mark.parametrize(
    ("points", "test_student", "login"),
    [
        ("Points Possible", "Student, Test", ""),
        ("Points Possible", "Student, Test", "5c" * 20),
        ("Mögliche Punkte", "Teststudent", "5c" * 20),
    ],
)
def test_the_test_student_of_canvas_is_passed_over_and_that_is_said(points, test_student, login):
    roster = read(CANVAS(points, test_student, login))
    assert [entry.name for entry in roster.entries] == ["ada", "ben"]
    assert roster.notes[-1] == "row 6 is passed over, as Canvas's test student"


def test_every_row_that_gives_nobody_has_a_note():
    roster = read("Networks\nuser,section\nada,A\nuser,section\n# late\nada,B\nkim_previewuser,A\nTotal,2\n")
    assert [entry.name for entry in roster.entries] == ["ada"]
    assert sorted(note.split()[1] for note in roster.notes) == list("145678")


def test_the_roles_of_learning_systems():
    words = "Learner", "Instructor", "Teacher", "TA", "Teilnehmer/in", "StudentEnrollment"
    text = "UserName,Role\n" + "".join(f"u{number},{word}\n" for number, word in enumerate(words))
    assert [role for _, _, role in people(text)] == ["student", "manager", "manager", "member", "student", "student"]


def test_nobody_is_taken_for_a_header_or_for_unknown():
    assert names(f"ada,{ADA}\nuser\nnan\nnull\ntotal\n") == ["ada", "user", "nan", "null", "total"]
    assert names(f"ada,{ADA},student\nben,,student\ncy,,student\n") == ["ada", "ben", "cy"]


def test_a_student_in_the_middle_of_a_list_is_no_header():
    assert names("ada\nstudent\ncy\n") == ["ada", "student", "cy"]


def test_surnames_in_lower_case_are_no_logins():
    assert names(f"Name,Vorname,Mail\none,a,{ADA}\ntwo,b,{BEN}\n") == [ADA, BEN]


def test_someone_who_may_have_left_gets_a_note():
    assert read("user,Status\nada,Dropped\n").notes == ["row 2 is marked Dropped, and is taken all the same"]


@pytest.mark.parametrize("login", ["1-Mar", "Jan-85"])
def test_a_login_that_a_spreadsheet_made_a_date_is_refused(login):
    with pytest.raises(InputError, match=f"row 3: name: '{login}' was saved as a date"):
        read(f"username\nada\n{login}\n")
    assert names(f"username\n{login.lower()}\n") == [login.lower()]


def test_a_heading_in_the_plural_is_nobody():
    assert names("Logins\nAda\nBen\n") == names("usernames\nada\nben\n") == ["ada", "ben"]


def test_the_addresses_of_others_are_not_taken():
    roster = read(f"Username,Tutor\nada,{CY}\nben,{CY}\n")
    assert [entry.email for entry in roster.entries] == [None, None]
    assert "--column email=Tutor" in roster.notes[0]


def test_a_number_in_a_sheet_is_the_name_that_it_shows():
    def with_zeros(book):
        book["Class"]["A3"].number_format = "00000"

    assert names(workbook(with_zeros, Class=[["Login"], [70001.0], [42]])) == ["70001", "00042"]


@pytest.mark.parametrize(
    ("content", "message", "choice", "expected"),
    [
        (f"Id,Last,First,Email\n1,X,A,{CY}\n2,X,B,{CY}\n", f"row 3: {CY} is in row 2 too", {"name": "id"}, ["1", "2"]),
        (f"Name;Rufname;Post\nOne;Ada;{ADA}\nTwo;Ben;{BEN}\n", "name=Name or .*=Post", {"name": "Post"}, [ADA, BEN]),
        ("Name;Vorname;Konto\nOne;Ada;a1\nTwo;Ben;b2\n", "no column has .* 'Konto'", {"name": "konto"}, ["a1", "b2"]),
        ("Becenév;Szak\nada;A\nben;B\n", "--column name=HEADING", {"name": "Becenév"}, ["ada", "ben"]),
        (f"First,Last,Work,Home\nA,B,{ADA},{BEN}\n", "'Work' and 'Home' may each", {"email": "4"}, [BEN]),
        ("user,user\nada,ben\n", "'1' and '2' may each give the name", {"name": "2"}, ["ben"]),
        ("user,Type\nada,Teacher\nben,Student\n", "'Type' seems to have roles", {"role": ""}, ["ada", "ben"]),
        ("Matrikelnummer\n71\n72\n", "may be a heading", {"name": "Matrikelnummer"}, ["71", "72"]),
        (f"Levél\n{ADA}\n{BEN}\n", "may be a heading", {"email": "Levél"}, [ADA, BEN]),
        ("Ada\nben\ncy\n", "may be a heading", {"name": "1"}, ["ada", "ben", "cy"]),
        (f"{ADA}, {BEN}\n", "several addresses", {"name": "1", "email": "2"}, [ADA]),
        (workbook(A=CLASS, B=[["user"], ["cy"]]), "'A', 'B' each have a table.* --sheet", {"sheet": "b"}, ["cy"]),
    ],
    ids=range(12),
)
def test_a_doubt_is_refused_and_a_choice_settles_it(content, message, choice, expected):
    with pytest.raises(InputError, match=message):
        read(content)
    assert names(content, **choice) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("username,email\nada,a@example.org\nben,ben at example\n", "row 3: email: must be one address"),
        (f"ada,none\nben,{BEN}\n", "row 1: email: must be one address"),
        ("name\nAda Lovelace\n", "row 2: name: .* column headed username"),
        ("username,role\nada,admin\n", "row 2: role: 'admin' is not a choice"),
        ("username,email\n,a@example.org\n", "row 2: it has no user name"),
        (f"Name,Email\nAda One,{ADA}\nBen Two,\n", "row 3: it has no address"),
        ("Student,SIS Login ID\nAda L,\nPoints Possible,\nBen,ben\n", "row 2: it has no user name"),
        ("ada,a@example.org\nAda,b@example.org\n", "row 2: ada is in row 1 too"),
        ("First name,Username\nAda,one\nBen,one\n", "row 3: one is in row 2 too"),
        ("Full name,Username\nOne,Ada,ada\n", "row 2: it has 3 cells under 2 headings"),
        ("username\n7.0E+11\n", "row 2: name: .* saved as a number"),
        ("username\nzo\xeb\n".encode("cp1252"), "row 2: name: .* not text in UTF-8 or UTF-16"),
        ('username\nada\n"ben\n', "row 3: a quote is out of place"),
        ("username\n\n", "names nobody"),
        ("", "names nobody"),
        ("username\nada\n".encode("utf-16-le"), "neither a spreadsheet nor text"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "Excel 97-2003.* save it as .xlsx"),
        ("<html><table><tr><td>ada", "this is HTML"),
        (workbook(Class=CLASS)[:-200], "damaged"),
        (workbook(Class=[["user"], ['=LOWER("ADA")']]), "row 2: name: its formula has no value"),
    ],
    ids=range(20),
)
def test_a_bad_roster_names_its_row_or_its_cause(content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_a_formula_gives_its_result():
    content = workbook(Class=[["user"], ["ada"], ["=A2&2"], ["cy"]])
    content = with_first_sheet_edited(
        with_first_sheet_edited(content, b'r="A3"', b'r="A3" t="str"'), b"</f>", b"</f><v>ada2</v>"
    )
    assert names(content) == ["ada", "ada2", "cy"]


def test_a_column_or_a_sheet_that_is_not_there_is_named():
    with pytest.raises(InputError, match="no column 'Konto' for the name; there are 'Username', 'Email'"):
        read(workbook(Class=CLASS), name="Konto")
    with pytest.raises(InputError, match="no sheet 'Clas' with cells; did you mean 'Class'"):
        read(workbook(Class=CLASS), sheet="Clas")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: "".join(f"u{number}\n" for number in range(10_001)), "row 10001: a roster has at most 10,000"),
        (lambda: "ada" + "\n" * 60_000, "in 50,000 rows"),
        (lambda: gzip.compress(b"\n" * 5 * 2**20), "at most 4 MiB"),
        (lambda: with_first_sheet_edited(workbook(A=CLASS), b"<sheetData>", b"<sheetData>" + b" " * 2**24), "16 MiB"),
        (lambda: with_first_sheet_edited(workbook(A=CLASS), b'<row r="3"', b'<row r="4000000000"'), "1,048,576 cells"),
    ],
    ids=range(5),
)
def test_what_is_or_unpacks_to_too_much_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        read(make())


@pytest.mark.parametrize("caption", ["Waitlist", "Waitlist,"])
def test_a_subheading_is_not_taken_for_a_person(caption):
    people = f"username,email\nada,ada@example.org\nbob,\nCy,cy@example.org\ndee,dee@example.org\n{caption}\n".encode()
    with pytest.raises(InputError, match=r"row 6: .* looks like a heading; .* --column name="):
        read_roster(people)
    assert len(read_roster(people, {"name": "username"}).entries) == 5


def test_whoever_exported_a_roster_is_not_in_it():
    roster = read(f"Name,Email\nAda One,{ADA}\nBen Two,{BEN}\nExported by,{CY}\n")
    assert [entry.email for entry in roster.entries] == [ADA, BEN]
    assert "row 4 is passed over, as a note on the export" in roster.notes
