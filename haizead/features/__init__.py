"""What the daemon offers, one folder each. `haizead.feature` says what such a folder has."""

# In the order in which they are made. Each comes after those whose interfaces or methods it needs.
NAMES = (
    "users",
    "images",
    "leases",
    "machines",
    "seats",
    "disks",
    "hosts",
    "events",
    "mail",
    "site",
    "usage",
    "calendar",
    "original",
    "portal",
    "monitoring",
)
