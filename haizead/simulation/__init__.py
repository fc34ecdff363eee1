"""The manager on a virtual clock, and the figures, reports and sweeps that are made of its runs.

It owns the clock and the result files. It reads only copies of a store, and needs no Twisted.
"""

# Its modules and workload are long-lived objects, which the garbage collector would go through again and again.
COLLECTOR_THRESHOLDS = 100_000, 50, 100
