"""Twisted's own XML-RPC server, with a method that does nothing."""

from typing import Any

from twisted.internet import reactor
from twisted.web import server, xmlrpc

if __name__ == "__main__":
    twisted: Any = reactor
    resource: Any = xmlrpc.XMLRPC
    root = resource()
    root.lookupProcedure = lambda _: lambda *_: 0
    site: Any = server.Site
    port = twisted.listenTCP(0, site(root), interface="127.0.0.1")
    print(f"http://127.0.0.1:{port.getHost().port}", flush=True)
    twisted.run()
