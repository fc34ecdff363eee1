"""One XML-RPC call over HTTP."""

import http.client
import xmlrpc.client
from collections.abc import Mapping
from contextlib import closing
from typing import Any
from urllib.parse import urlsplit
from xml.parsers.expat import ExpatError

from haizea import _wire
from haizea._errors import Fault, FaultCode, Unreachable


class Transport:
    def __init__(self, server: str, token: str | None, timeout: float) -> None:
        self._url = urlsplit(server if "://" in server else f"http://{server}")
        try:
            self._port = self._url.port
            if self._url.scheme not in ("http", "https") or not self._url.hostname or len(server.split()) != 1:
                raise ValueError(server)
        except ValueError:
            raise ValueError(f"the server {server!r} is not a URL such as http://127.0.0.1:42493") from None
        self._headers = {"Content-Type": "text/xml"} | ({"Authorization": f"Bearer {token}"} if token else {})
        self._timeout = timeout

    def call(self, method: str, fields: Mapping[str, object]) -> Any:
        try:
            body = _wire.call(method, fields)
        except ValueError as error:
            raise Fault(FaultCode.INVALID, str(error)) from None
        where = f"{self._url.scheme}://{self._url.netloc.rpartition('@')[2]}"
        try:
            return xmlrpc.client.loads(self._post(body))[0][0]
        except xmlrpc.client.Fault as fault:
            raise Fault(fault.faultCode, fault.faultString) from None
        except TimeoutError:
            raise Unreachable(f"the daemon at {where} did not answer within {self._timeout:g} s") from None
        except OSError as error:
            raise Unreachable(f"no daemon answers at {where} ({error.strerror or error})") from None
        except (http.client.HTTPException, ExpatError, xmlrpc.client.Error, IndexError):
            raise Unreachable(f"what answers at {where} is not a Haizea daemon, or it was cut off") from None

    def _post(self, body: bytes) -> bytes:
        connect = http.client.HTTPSConnection if self._url.scheme == "https" else http.client.HTTPConnection
        with closing(connect(self._url.hostname or "", self._port, timeout=self._timeout)) as connection:
            connection.request("POST", self._url.path or "/RPC2", body, self._headers)
            return connection.getresponse().read()
