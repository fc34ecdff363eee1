"""The headings and the roles of rosters, in the languages of learning systems. All are normalized."""

from haizead.formats.tables.columns import normalized_name


def _words(*lines: str) -> tuple[str, ...]:
    return tuple(normalized_name(word) for line in lines for word in line.split(","))


# The likeliest first.
LOGINS = _words(
    "username, user, login, login id, login name, sis login id, netid",
    "Benutzername, Anmeldename, Nutzername, Benutzerkennung, Nutzerkennung, Kennung, Benutzer",
    "nom d'utilisateur, identifiant de connexion, nombre de usuario, usuario, nome utente",
    "nome de usuário, nome de utilizador, identificação de usuário, gebruikersnaam, inlognaam",
    "användarnamn, brukernavn, brugernavn, käyttäjätunnus, nazwa użytkownika, uživatelské jméno, kullanıcı adı",  # noqa: RUF001
    "логин, логін, имя пользователя, ユーザ名, ユーザー名, 用户名, 사용자 이름",
    "usernames, logins, netids, user id, uid",
)
# These often hold people's own names, and sometimes their logins.
VAGUE = _words("name, names, student, students")
ADDRESSES = _words(
    "email, email address, mail, mail address, student email, primary email, emails, email addresses",
    "E-Mail-Adresse, Mailadresse, courriel, adresse de courriel, adresse e-mail, adresse mail, adresse électronique",
    "correo, correo electrónico, dirección de correo, indirizzo email, endereço de email, e-mailadres",
    "e-post, e-postadress, e-postadresse, sähköposti, sähköpostiosoite, adres e-mail, e-mailová adresa, e-posta",
    "адрес электронной почты, электронная почта, メールアドレス, 电子邮件, 电子邮件地址, 邮箱, 이메일, 이메일 주소",
)
ROLES = _words(
    "role, roles, course role, Rolle, Rollen, rol, rollen, ruolo, ruoli, papel, roll, rooli, rola, роль, ロール, 角色"
)
# With one of these beside it, a vague column has the other part of a person's name.
GIVEN_NAMES = _words(
    "first name, first, given name, given names, forename, Vorname, prénom, nombre, nome, voornaam",
    "förnamn, fornavn, etunimi, imię, jméno, имя, 名",
)
FAMILY_NAMES = _words(
    "last name, last, surname, family name, Nachname, Familienname, nom, nom de famille, apellido, apellidos",
    "apellido(s), cognome, sobrenome, achternaam, efternamn, etternavn, efternavn, sukunimi, nazwisko, příjmení",
    "фамилия, 姓",
)
OWN_NAMES = (
    *GIVEN_NAMES,
    *FAMILY_NAMES,
    *_words("full name, student name, display name, naam, namn, navn, 氏名, 姓名"),
)

ROLE_MEANINGS = (
    dict.fromkeys(
        _words(
            "student, learner, participant, pupil, StudentEnrollment",
            "Studentin, Student/in, Studierende, Studierende/r, Teilnehmer, Teilnehmerin, Teilnehmer/in",
            "étudiant, étudiante, estudiante, alumno, alumna, studente, estudante, aluno, aluna, студент, 学生",
        ),
        "student",
    )
    | dict.fromkeys(
        _words("member, TA, teaching assistant, TaEnrollment, tutor, Tutorin, Tutor/in, non-editing teacher"), "member"
    )
    | dict.fromkeys(
        _words(
            "manager, instructor, teacher, editing teacher, TeacherEnrollment, lecturer, professor",
            "Dozent, Dozentin, Dozent/in, Trainer, Trainerin, Trainer/in, Lehrende/r, enseignant, enseignante",
            "profesor, profesora, docente, docent, преподаватель, 教師, 教师",
        ),
        "manager",
    )
)
