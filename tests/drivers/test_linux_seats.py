"""A class of real Linux guests."""

import pytest

from tests.support.nodes import until
from tests.support.processes import program, run

pytestmark = pytest.mark.guest

TRY_NEIGHBOUR = """
for key in /home/haizea/.ssh/id_ed25519 /etc/ssh/haizea_host_key; do for login in haizea root; do
    sudo ssh -i $key -o BatchMode=yes -o StrictHostKeyChecking=no $login@{0} true 2>&1 | grep -c 'Permission denied'
done; done"""


def enrol(site, *names):
    added = site.client.add_roster("\n".join(names), project="red")
    site.tokens |= {user["name"]: user["token"] for user in added}


def hold_class(site, *seats):
    size = {"resources": {"memory": site.memory}}
    lease_id = site.client.request(seats=seats, duration="1h", disks="work", check_in="20m", **size)["id"]
    site.wait_until_usable(lease_id, "boss")
    return lease_id


def own(site, lease_id, user, command):
    done = site.haizea("ssh", lease_id, "--", command, user=user)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def key_file(site, lease_id, user):
    (path := site.folder / f"{user}.key").touch(0o600)
    path.write_text(site.client_of(user).call("lease.credentials", {"id": lease_id})["private_key"])
    return path


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_a_student_gets_into_their_seat_alone_and_finds_their_work_again(linux_site):
    site = linux_site.start()
    enrol(site, "ada", "ben", "cy")
    site.client_of("ada").add_key(
        "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA ada"
    )
    first = hold_class(site, "ada", "ben")
    for user in ("ada", "ben"):
        own(site, first, user, f"echo {user} > work; sync")
    assert "checked_in" in site.client.get(first)
    assert [
        site.ssh(first, seat, "cat work; grep -c ' ada$' .ssh/authorized_keys; true", "boss") for seat in ("ada", "ben")
    ] == [*("ada\n1\n", "ben\n0\n")]

    for command in ("ssh", "console", "log", "tunnel"):
        assert site.haizea(command, first, "vm2", user="ada").returncode == 1
    (config := site.folder / "boss.conf").write_text(site.haizea("ssh-config", first, user="boss").stdout)
    config.write_text("".join(line for line in config.open() if "IdentityFile" not in line))
    with_adas_key = "-F", config, "-i", key_file(site, first, "ada"), "-o", "BatchMode=yes"
    outcomes = [
        run(program("ssh"), *with_adas_key, f"{vm}.lease{first}", "true", env=site.environment("boss"))
        for vm in ("vm1", "vm2")
    ]
    assert [(each.returncode, "Permission denied" in each.stderr) for each in outcomes] == [(0, False), (255, True)]
    assert own(site, first, "ada", TRY_NEIGHBOUR.format("vm2")).split() == ["1"] * 4
    assert own(site, first, "ada", "sudo grep -c 'BEGIN OPENSSH' /run/seed/vendor-data") == "2\n", (
        "a third key is there"
    )

    site.client.reset_seat(first, "ada")
    site.wait_until_usable(first, "ada")
    assert own(site, first, "ada", "ls; echo anew > work; sync") == ""
    site.client.release(first)
    until(lambda: not any(node.domains() for node in site.nodes.values()), 120)

    site.client.drain(next(iter(site.client.disks()[0]["hosts"])))
    second = hold_class(site, "cy", "ben")
    assert [own(site, second, user, "cat work; true") for user in ("cy", "ben")] == ["", "ben\n"]
    site.client.release(second)
    until(lambda: not any(node.domains() for node in site.nodes.values()), 120)
    site.client.reset_seat(second, "ben")
    third = hold_class(site, "ben", "ada")
    assert [own(site, third, user, "cat work; true") for user in ("ben", "ada")] == ["", "anew\n"]
