"""Named servers, errors as JSON, suggestions and completion."""

import json
import os
import pty
import select

import pytest

from haizea import Client
from haizea._cli.main import main
from haizea._servers import Server, find_server
from haizea.common import yaml_text
from haizea.common.spelling import nearest
from tests.support.processes import BIN, program, run

SERVERS = """
default: lab
servers:
  lab: {url: "https://lab.example.org:42493", token: haizea_lab, CA-file: lab.pem}
  open: {url: "unix:/run/x.sock"}
"""
WITH_THE_COMMAND = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"}


@pytest.fixture
def servers(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    for name in ("HAIZEA_SERVER", "HAIZEA_TOKEN", "HAIZEA_CA_FILE"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "haizea").mkdir()
    (path := tmp_path / "haizea/client.yaml").write_text(SERVERS)
    path.chmod(0o600)
    return path


def test_a_token_goes_to_its_own_server(servers, monkeypatch):
    lab = Server("https://lab.example.org:42493", "haizea_lab", str(servers.with_name("lab.pem")), "lab")
    assert {find_server(name, None, None) for name in (None, "lab", f"{lab.url}/")} == {lab}
    assert [find_server(name, None, None).token for name in ("open", "http://127.0.0.1:1")] == [None, None]
    monkeypatch.setenv("HAIZEA_TOKEN", "haizea_other")
    assert [find_server(name, None, None).token for name in (None, "lab", "open")] == [
        "haizea_other",
        "haizea_lab",
        None,
    ]
    inherited = Client("lab")._transport.environment
    assert (inherited["HAIZEA_SERVER"], "HAIZEA_TOKEN" in inherited) == ("lab", False)
    with pytest.raises(ValueError, match="did you mean 'open'"):
        find_server("opne", None, None)


@pytest.mark.parametrize("mode", [0o644, 0o640, 0o604])
@pytest.mark.parametrize("text", [SERVERS, "servers: {lab: {url: 'https://x:haizea_lab@lab.example.org'}}"])
def test_tokens_that_others_can_read_are_refused(servers, capsys, mode, text):
    servers.write_text(text)
    servers.chmod(mode)
    assert main(["--server", "unix:/nowhere", "list"]) == 2
    assert f"{servers}: others can read its tokens; run chmod 600" in capsys.readouterr().err


def test_a_file_of_servers_with_no_token_may_be_read_by_all(servers):
    servers.write_text("servers: {open: {url: 'unix:/run/x.sock'}}")
    servers.chmod(0o644)
    assert find_server("open", None, None).url == "unix:/run/x.sock"


def test_json_is_read_as_programs_write_it():
    request = {"name": "\U0001f600", "tags": {"a": "b"}}
    assert yaml_text.parse(json.dumps(request, indent="\t"), "x") == request


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("default: lab", "default: must be one of the servers"),
        ("servers: {lab: {token: x}}", "servers.lab: needs a url"),
        ("servers: {lab: {url: x, tokn: y}}", "servers.lab: tokn: unknown name"),
        ("servers: [", "line 1"),
    ],
)
def test_a_bad_file_of_servers_is_named(servers, capsys, text, words):
    servers.write_text(text)
    assert main(["list"]) == 2
    assert (message := capsys.readouterr().err).startswith(f"haizea: {servers}")
    assert words in message


def test_errors_are_json_on_standard_error(daemon_process):
    daemon_process.start()
    for words, status, more in (["show", "9"], 1, {"code": 404}), (["lsit"], 2, {}), (["request", "-d", "2"], 2, {}):
        done = run("haizea", "--server", daemon_process.url, *words, "--json")
        error = json.loads(done.stderr)
        assert (done.returncode, done.stdout, error) == (
            status,
            "",
            {"error": error["error"], "exit_status": status} | more,
        )
    assert "did you mean 'list'?" in run("haizea", "lsit").stderr


@pytest.mark.parametrize(
    ("word", "meant"),
    [
        *{"cpus": "cpu", "Mem": "memory", "duraton": "duration", "lease.craete": "lease.create", "cup": "cpu"}.items(),
        *dict.fromkeys(["gpu", "lease.delete", "location", "m", "memo_pad"]).items(),
    ],
)
def test_a_word_is_suggested_only_if_it_is_close(word, meant):
    assert nearest(word, ["cpu", "memory", "duration", "lease.create"]) == meant


@pytest.mark.parametrize(
    ("shell", "setup"),
    [
        ("bash --norc", 'eval "$(haizea completion bash)"'),
        ("zsh -f", 'autoload -U compinit; compinit -u -D; eval "$(haizea completion zsh)"'),
    ],
)
def test_tab_completes_in_a_real_shell(shell, setup, tmp_path):
    command = [program(shell.split()[0]), *shell.split()[1:]]
    pid, terminal = pty.fork()
    if not pid:
        os.execve(command[0], command, WITH_THE_COMMAND | {"HOME": str(tmp_path), "TERM": "dumb"})

    def type_until(text, wanted, seen=b""):
        os.write(terminal, text.encode())
        while wanted.encode() not in seen:
            assert select.select([terminal], [], [], 30)[0], seen
            seen += os.read(terminal, 4096)

    try:
        type_until(f"{setup}; echo $((6 * 7))up\n", "42up")
        type_until("haizea maintenance add --dr\t", "y-run")
    finally:
        os.kill(pid, 9)
        os.waitpid(pid, 0)
        os.close(terminal)


def test_fish_completes(tmp_path):
    script = "haizea completion fish | source; complete --do-complete 'haizea request --heart'"
    done = run(program("fish"), "--no-config", "-c", script, env=WITH_THE_COMMAND | {"HOME": str(tmp_path)})
    assert done.stdout.split()[0] == "--heartbeat"
