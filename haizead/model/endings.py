"""The reasons of leases that end in the ordinary ways."""

RAN_OUT = "Its time ran out."
POWERED_OFF = "Its guests powered off."
RELEASED_EARLY = "It was released early."
CANCELLED = "It was called off."
