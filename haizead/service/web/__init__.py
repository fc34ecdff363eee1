"""HTTP: it owns the sockets and connections, and passes calls on to `api`. It changes no lease."""
