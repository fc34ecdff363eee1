"""Hands messages to the operator's SMTP server. It blocks, so it is not for the reactor."""

import re
import smtplib
import ssl
import threading
from base64 import b64encode
from contextlib import closing, suppress
from email.header import Header
from email.mime.text import MIMEText
from email.utils import formatdate
from typing import NamedTuple

from haizead.config.configuration import Config
from haizead.features.mail.tables import Message
from haizead.formats.secret_files import read_secret

TIMEOUT_S = 20
VERDICT_TIMEOUT_S = 60  # for the answer to a whole message: to give up early would send it twice
MOST_DOMAINS_CHECKED = 10

_STATUS = re.compile(r"\b5\.\d\.\d{1,3}\b")  # RFC 3463
_BAD_MAILBOX_OR_CONTENT = re.compile(r"5\.(1\.([1-6]|10)|2\.[1-4]|3\.4|6\.\d+)")
_ABOUT_THE_SITE = re.compile(r"relay|auth|sender|client|helo|tls|rcpthosts", re.IGNORECASE)


class ServerError(Exception):
    """It would be the same for any message."""


class Refusal(NamedTuple):
    """Of one message."""

    words: str
    is_final: bool = False


class MailServer:
    def __init__(self, config: Config) -> None:
        self.settings = mail = config.mail
        self.sender = mail.sender or ""
        self._password = read_secret(mail.password_file, "mail.password_file") if mail.password_file else ""
        addresses = [user.email for user in config.users.values() if user.email]
        by_domain = {address.partition("@")[2].lower(): address for address in addresses}
        self._samples = list(by_domain.values())[:MOST_DOMAINS_CHECKED]

    def check(self) -> str:
        """What keeps it from taking mail, if anything does. It is asked about some addresses, and given no message."""
        with closing(Session(self)) as session:
            try:
                for address in self._samples or [self.sender]:
                    refusal = session.offer(address, None)
                    # The sender need have no mailbox.
                    if refusal and (self._samples or not refusal.is_final):
                        return f"{self.settings.server}, for {address}: {refusal.words}"
            except ServerError as error:
                return str(error)
        return ""

    def connect(self) -> smtplib.SMTP:
        name, _, port = (self.settings.server or "").rpartition(":")
        address = name.strip("[]"), int(port)
        if self.settings.security == "tls":
            smtp: smtplib.SMTP = smtplib.SMTP_SSL(*address, timeout=TIMEOUT_S, context=ssl.create_default_context())
        else:
            smtp = smtplib.SMTP(*address, timeout=TIMEOUT_S)
        try:
            if self.settings.security == "starttls":
                smtp.starttls(context=ssl.create_default_context())
            smtp.ehlo_or_helo_if_needed()
            if self.settings.user:
                self._sign_in(smtp, self.settings.user)
        except BaseException:
            smtp.close()
            raise
        return smtp

    def words_for(self, error: Exception) -> str:
        """The server's own, if it had any. Some servers repeat a command that they do not like."""
        words = str(error)
        if isinstance(error, smtplib.SMTPResponseException):
            text = error.smtp_error
            words = f"{error.smtp_code} {text.decode(errors='replace') if isinstance(text, bytes) else text}"
        if self._password:
            for secret in self._plain_credentials(), _base64(self._password), self._password:
                words = words.replace(secret, "...")
        return " ".join(words.split())

    def _sign_in(self, smtp: smtplib.SMTP, user: str) -> None:
        """smtplib's own way knows only ASCII."""
        if user.isascii() and self._password.isascii():
            smtp.login(user, self._password)
        elif "PLAIN" in smtp.esmtp_features.get("auth", "").upper().split():
            _expect(smtp.docmd("AUTH PLAIN", self._plain_credentials()), 235)
        else:
            _expect(smtp.docmd("AUTH LOGIN"), 334)
            _expect(smtp.docmd(_base64(user)), 334)
            _expect(smtp.docmd(_base64(self._password)), 235)

    def _plain_credentials(self) -> str:
        return _base64(f"\0{self.settings.user}\0{self._password}")


class Session:
    """Keeps a connection while all goes well. After any trouble, the next message has a new one."""

    def __init__(self, server: MailServer) -> None:
        self._server = server
        self._smtp: smtplib.SMTP | None = None
        self._in_use = threading.RLock()  # a daemon that stops does not wait for `send` before it calls `close`

    def send(self, message: Message, site_id: str) -> Refusal | None:
        with self._in_use:
            return self.offer(message.address, _written(message, self._server.sender, site_id))

    def offer(self, address: str, text: str | None) -> Refusal | None:
        """With no text, it only asks whether the address would be taken."""
        smtp = self._begin()
        try:
            _expect(smtp.rcpt(address), 250, 251)
            if text is None:
                smtp.rset()
            else:
                _send_text(smtp, text)
        except (OSError, ValueError) as error:
            self.close()
            words = self._server.words_for(error)
            return Refusal(words, is_final=_blames_the_message(words.replace(address, "")))
        return None

    def close(self) -> None:
        with self._in_use:
            smtp, self._smtp = self._smtp, None
        if smtp:
            with closing(smtp), suppress(OSError):
                smtp.putcmd("quit")

    def _begin(self) -> smtplib.SMTP:
        """A server may take only so many messages on one connection."""
        if self._smtp:
            with suppress(OSError):
                _expect(self._smtp.mail(self._server.sender), 250)
                return self._smtp
            self.close()
        try:
            self._smtp = self._server.connect()
            _expect(self._smtp.mail(self._server.sender), 250)
        except (OSError, UnicodeError) as error:
            self.close()
            raise ServerError(f"{self._server.settings.server}: {self._server.words_for(error)}") from None
        return self._smtp


def mail_server_of(config: Config) -> MailServer | None:
    return MailServer(config) if config.mail.server else None


def _send_text(smtp: smtplib.SMTP, text: str) -> None:
    connection = smtp.sock
    assert connection
    connection.settimeout(VERDICT_TIMEOUT_S)
    _expect(smtp.data(text), 250)
    connection.settimeout(TIMEOUT_S)


def _expect(reply: tuple[int, bytes], *codes: int) -> None:
    if reply[0] not in codes:
        raise smtplib.SMTPResponseException(*reply)


def _blames_the_message(reply: str) -> bool:
    """Servers also refuse a recipient when it is the site that they do not trust, which the operator can mend."""
    if not reply.startswith(("501 ", "55")):
        return False
    if status := _STATUS.search(reply):
        return bool(_BAD_MAILBOX_OR_CONTENT.fullmatch(status[0]))
    return not _ABOUT_THE_SITE.search(reply)


def _base64(text: str) -> str:
    return b64encode(text.encode()).decode()


def _written(message: Message, sender: str, site_id: str) -> str:
    """A subject that looks encoded is encoded, or a mail program would decode a user's text."""
    is_plain = message.subject.isascii() and "=?" not in message.subject
    mail = MIMEText(message.body, _charset="us-ascii" if message.body.isascii() else "utf-8")
    mail["Subject"] = message.subject if is_plain else Header(message.subject, "utf-8", header_name="Subject").encode()
    mail["From"], mail["To"], mail["Date"] = f"Haizea <{sender}>", message.address, formatdate(message.written)
    mail["Message-ID"] = f"<{message.id}.{message.written}.{site_id}@{sender.partition('@')[2]}>"
    mail["Auto-Submitted"] = "auto-generated"
    return mail.as_string(maxheaderlen=998)
