"""Checks SSH public keys as they are given. No message quotes one, as it may be a private key given by mistake."""

import re
import warnings
from base64 import b64decode, b64encode
from typing import NamedTuple

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey
from cryptography.hazmat.primitives.serialization import SSHCertificate, load_ssh_public_identity

from haizead.formats.validation import taking
from haizead.formats.values import long_text

RSA_BITS = range(1024, 16384 + 1)  # that OpenSSH takes

_FLAG = r"(?:no-)?(?:(?:agent|port|x11)-forwarding|pty|user-rc|touch-required|verify-required)|restrict|cert-authority"
_SETTING = r'(?:command|environment|expiry-time|from|permitlisten|permitopen|principals|tunnel)="(?:\\"|[^"])*+"'
_OPTION = f"(?i:{_FLAG}|{_SETTING})"
_LINE = re.compile(
    rf"(?:(?P<options>{_OPTION}(?:,{_OPTION})*+)[ \t]+)?"
    r"(?P<kind>(?:ssh|ecdsa|sk)-\S+)[ \t]+(?P<blob>\S+)(?:[ \t]+(?P<comment>.*))?"
)
_OTHER_FORMS = {
    "PRIVATE KEY": "that is a private key; give the file that ends in .pub",
    "PuTTY-User-Key-File": "that is a private key; give the line that PuTTYgen shows for OpenSSH",
    "BEGIN SSH2 PUBLIC KEY": "that key is in PuTTY's format (RFC 4716); give what 'ssh-keygen -i -f FILE' prints",
    "BEGIN PUBLIC KEY": "that key is in PEM; give what 'ssh-keygen -i -m PKCS8 -f FILE' prints",
}


class PublicKey(NamedTuple):
    options: str  # of authorized_keys
    kind: str
    blob: str
    comment: str

    @property
    def line(self) -> str:
        return " ".join(filter(None, self))


def public_keys(value: object) -> list[PublicKey]:
    text = long_text(value).removeprefix("\N{BYTE ORDER MARK}")
    keys = []
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if not line or line.startswith("#"):
            continue
        if not (match := _LINE.fullmatch(line)):
            raise ValueError(_why_it_is_no_key(line, number))
        key = PublicKey(**match.groupdict(default=""))
        if trouble := _trouble_with(key):
            raise ValueError(f"the key on line {number} {trouble}")
        keys.append(key)
    if not keys:
        raise ValueError("must be public keys, one a line, as in ~/.ssh/id_ed25519.pub")
    return keys


@taking(like=long_text, description="SSH public keys, one a line")
def authorized_keys(value: object) -> str:
    return "\n".join(key.line for key in public_keys(value))


def _why_it_is_no_key(line: str, number: int) -> str:
    for mark, cause in _OTHER_FORMS.items():
        if mark in line:
            return cause
    if line.endswith(".pub") and " " not in line:
        return "must be the key itself, and not the name of its file"
    return f"must be public keys, one a line, as in ~/.ssh/id_ed25519.pub, and line {number} is not one"


def _trouble_with(key: PublicKey) -> str:
    damaged = "is cut short or damaged; copy the whole line again"
    try:
        if b64encode(b64decode(key.blob)).decode() != key.blob:  # the library would pass over stray characters
            return damaged
        with warnings.catch_warnings(action="ignore"):  # that DSA is deprecated
            loaded = load_ssh_public_identity(f"{key.kind} {key.blob}".encode())
            if isinstance(loaded, SSHCertificate):
                loaded.verify_cert_signature()
    except UnsupportedAlgorithm:
        return "is of an unknown type"
    except (ValueError, LookupError, NotImplementedError, InvalidSignature):
        return damaged
    if isinstance(loaded, RSAPublicKey) and loaded.key_size not in RSA_BITS:
        return f"has {loaded.key_size:,} bits, and OpenSSH takes {RSA_BITS[0]:,} to {RSA_BITS[-1]:,}"
    return ""
