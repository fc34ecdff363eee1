"""The daemon's certificate, which can be replaced while it runs."""

from pathlib import Path
from typing import Any, cast

from cryptography.hazmat.primitives.serialization import load_pem_private_key
from OpenSSL import SSL
from twisted.internet.interfaces import IOpenSSLServerConnectionCreator
from twisted.protocols.tls import TLSMemoryBIOFactory
from zope.interface import implementer

from haizead.formats.errors import InputError


@implementer(IOpenSSLServerConnectionCreator)
class Certificate:
    def __init__(self, certificate: Path, key: Path) -> None:
        self.context = context = SSL.Context(SSL.TLS_SERVER_METHOD)
        context.set_min_proto_version(SSL.TLS1_2_VERSION)
        trouble = f"daemon.tls.certificate: {certificate} is not a certificate in PEM"
        try:
            certificate.open().close()
            context.use_certificate_chain_file(str(certificate))
            trouble = f"daemon.tls.key: {key} is not the certificate's key, with no passphrase, in PEM"
            context.use_privatekey(cast(Any, load_pem_private_key(key.read_bytes(), None)))
            context.check_privatekey()
        except OSError as error:
            raise InputError(f"daemon.tls: {error.filename}: {error.strerror}") from None
        except (SSL.Error, TypeError, ValueError):
            raise InputError(trouble) from None

    def serverConnectionForTLS(self, tlsProtocol: Any) -> SSL.Connection:  # noqa: N803
        return SSL.Connection(self.context, None)

    def wrap(self, factory: Any) -> Any:
        return TLSMemoryBIOFactory(cast(Any, self), False, factory)
