"""Hands messages to the operator's SMTP server. It blocks, so it is not for the reactor."""

import smtplib
import ssl
from collections.abc import Sequence
from contextlib import closing, suppress
from email.header import Header
from email.mime.text import MIMEText
from email.utils import formatdate
from typing import NamedTuple

from haizead.config.configuration import Config
from haizead.service.trusted_proxy import read_secret
from haizead.store.outbox import Message

TIMEOUT_S = 20


class Outcome(NamedTuple):
    over: list[int]  # the ids of those that were taken, or refused for good
    troubles: list[str]


class MailServer:
    def __init__(self, config: Config) -> None:
        self._mail = mail = config.mail
        host, _, port = (mail.server or "").rpartition(":")
        self._address = host.strip("[]"), int(port)
        self._password = read_secret(mail.password_file, "mail.password_file") if mail.password_file else ""

    def send(self, messages: Sequence[Message], site_id: str) -> Outcome:
        outcome, sender = Outcome([], []), self._mail.sender or ""
        try:
            with closing(self._connect()) as server:
                for message in messages:
                    if (code := _refusal(server, sender, message, site_id)) is not None:
                        outcome.troubles.append(f"it answered {code} for {message.address}")
                    if code is None or code >= 500:
                        outcome.over.append(message.id)
                with suppress(OSError):
                    server.quit()
        except (OSError, UnicodeError) as error:
            outcome.troubles.append(f"{self._mail.server}: {error}")
        return outcome

    def check(self) -> str:
        """What keeps it from taking mail, if anything does."""
        return "".join(self.send([], "").troubles)

    def _connect(self) -> smtplib.SMTP:
        host, port = self._address
        if self._mail.security == "tls":
            server: smtplib.SMTP = smtplib.SMTP_SSL(host, port, timeout=TIMEOUT_S, context=ssl.create_default_context())
        else:
            server = smtplib.SMTP(host, port, timeout=TIMEOUT_S)
        try:
            if self._mail.security == "starttls":
                server.starttls(context=ssl.create_default_context())
            if self._mail.user:
                server.login(self._mail.user, self._password)
        except BaseException:
            server.close()
            raise
        return server


def mail_server_of(config: Config) -> MailServer | None:
    return MailServer(config) if config.mail.server else None


def _refusal(server: smtplib.SMTP, sender: str, message: Message, site_id: str) -> int | None:
    """The server's code, if it refuses this message. What would be the same for all is raised."""
    try:
        server.sendmail(sender, [message.address], _written(message, sender, site_id))
    except smtplib.SMTPRecipientsRefused as error:
        return error.recipients[message.address][0]
    except smtplib.SMTPDataError as error:
        return error.smtp_code
    return None


def _written(message: Message, sender: str, site_id: str) -> str:
    """A subject that looks encoded is encoded, or a mail program would decode a user's text."""
    is_plain = message.subject.isascii() and "=?" not in message.subject
    mail = MIMEText(message.body, _charset="us-ascii" if message.body.isascii() else "utf-8")
    mail["Subject"] = message.subject if is_plain else Header(message.subject, "utf-8", header_name="Subject").encode()
    mail["From"], mail["To"], mail["Date"] = f"Haizea <{sender}>", message.address, formatdate(message.written)
    mail["Message-ID"] = f"<{message.id}.{message.written}.{site_id}@{sender.partition('@')[2]}>"
    mail["Auto-Submitted"] = "auto-generated"
    return mail.as_string(maxheaderlen=998)
