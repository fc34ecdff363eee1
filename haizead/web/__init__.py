"""HTTP: it owns the sockets and connections, and passes calls on to the dispatcher. It changes no lease."""
