"""All that the scheduler knows of disks that outlast their VMs. It owns the sets of them, and the room that they take.

Admission, queueing, planning and placement meet them only as a lease's need. `running` and `recovery` also tell the
keeper when a lease's disks are worth keeping.
"""
