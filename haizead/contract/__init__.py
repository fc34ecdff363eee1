"""What callers and the daemon say to each other: the requests and replies that several features share, as Structs.

Their checks, the API's description and the client's types follow from those. It keeps no state, and changes no lease.
"""
