"""Plays steps against the Haizea that Python imports, through its public interface alone.

A step is one of these, and playing it gives what came of it:

    {"serve": [flags]}                       (re)starts the daemon
    {"wait": seconds}                        whether or not a daemon is running
    {"token": user}                          makes the token with which later steps are `by` that user
    {"call": method, "params": [], "by": }   {"reply": ...} or {"fault": code}
    {"http": "VERB /path", "body": , "by": } {"status": ..., "reply": ...}
    {"run": [command, ...], "by": }          {"status": ..., "output": ...}

A call with {"token_of": user} keeps the token in its reply, for later steps that are `by` that user.
"""

import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import xmlrpc.client
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

EPOCH = 2209032000  # 2040-01-01 12:00 UTC
SECRETS = ("token", "path", "private_key")  # which are new each time


class Player:
    def __init__(self, release, folder, now=EPOCH, tokens=()):
        self.folder = shutil.copytree(release / "site", folder)
        self.now, self.tokens = now, dict(tokens)
        self._process, self._url, self._flags = None, "", []
        self._random_fields = (*SECRETS, "host_key")
        self._environment = os.environ | {"TZ": "UTC", "XDG_CONFIG_HOME": str(folder)}

    def play(self, step):
        token = self.tokens.get(step.get("by"), step.get("by"))
        if "call" in step:
            outcome = self._call(step["call"], step["params"], token)
            if "token_of" in step and "reply" in outcome:
                self.tokens[step["token_of"]] = outcome["reply"]["token"]
            return self._masked(outcome)
        if "http" in step:
            return self._http(*step["http"].split(), step.get("body"), token)
        if "run" in step:
            return self._run(step["run"], token)
        if "serve" in step:
            self._serve(step["serve"])
        elif "token" in step:
            made = self.command("haizead", "token", "add", step["token"], "--state", "state", *self._flags)
            self.tokens[step["token"]] = made.stdout.strip()
        else:
            self.now += step["wait"]
            self._catch_up()
        return {}

    def command(self, name, *words, **variables):
        command, environment = [Path(sys.executable).with_name(name), *words], self._environment | variables
        return subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True, timeout=200)

    def dump_store(self):
        with closing(sqlite3.connect(self.folder / "state/haizea.db")) as connection:
            pragmas = [
                f"PRAGMA {name} = {connection.execute(f'PRAGMA {name}').fetchone()[0]};"
                for name in ("application_id", "user_version")
            ]
            return "\n".join([*pragmas, *connection.iterdump()]).replace(str(self.folder), ".") + "\n"

    def load_store(self, dump):
        self._random_fields = SECRETS  # hosts' keys follow from the store
        (self.folder / "state").mkdir()
        with closing(sqlite3.connect(self.folder / "state/haizea.db")) as connection:
            connection.executescript(dump)

    def close(self):
        if process := self._process:
            self._process = None
            process.kill()
            process.communicate()

    def log(self):
        return (self.folder / "log").read_text()

    def _serve(self, flags):
        self.close()
        command = [sys.executable, "-P", Path(__file__).with_name("stepped_daemon.py"), str(self.now), "serve", *flags]
        with (self.folder / "log").open("a") as log:
            self._process = subprocess.Popen(
                [*command, "--state", "state", "--listen", "127.0.0.1:0"],
                cwd=self.folder,
                env=self._environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        banner = self._process.stdout.readline()
        assert "listening on" in banner, self.log()
        self._url, self._flags = banner.split()[-1], flags
        self._catch_up()

    def _catch_up(self):
        if self._process:
            print(self.now, file=self._process.stdin, flush=True)
            assert "calm\n" in self._process.stdout, self.log()

    def _call(self, method, params, token):
        with xmlrpc.client.ServerProxy(self._url.replace("//", f"//x:{token}@") if token else self._url) as proxy:
            try:
                return {"reply": getattr(proxy, method)(*params)}
            except xmlrpc.client.Fault as fault:
                return {"fault": fault.faultCode}
            finally:
                self._catch_up()

    def _http(self, verb, path, body, token):
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        with closing(HTTPConnection(self._url.removeprefix("http://").rstrip("/"))) as connection:
            connection.request(verb, path, body and json.dumps(body), headers)
            response = connection.getresponse()
            text = response.read().decode()
        self._catch_up()
        if path == "/metrics":
            reply = dict(re.findall(r"^# TYPE (\S+) (\S+)", text, re.MULTILINE))
        elif path.endswith("/openapi.json"):
            reply = {route: dict.fromkeys(verbs, True) for route, verbs in json.loads(text)["paths"].items()}
        elif path.startswith("/api/") and response.status < 400:
            reply = json.loads(text)
        else:
            return {"status": response.status}
        return {"status": response.status, "reply": reply}

    def _masked(self, value):
        if isinstance(value, list):
            return [self._masked(each) for each in value]
        if isinstance(value, dict):
            return {
                key: bool(each) if key in self._random_fields else self._masked(each) for key, each in value.items()
            }
        return value

    def _run(self, words, token):
        done = self.command(*words, HAIZEA_SERVER=self._url, HAIZEA_TOKEN=token or "")
        self._catch_up()
        if "--json" not in words:  # the original's commands keep their text, and ours may say things better
            return {"status": done.returncode} | ({"output": done.stdout} if "-" in words[0] else {})
        output = json.loads(done.stdout or "null", object_hook=_without_request_id)
        return {"status": done.returncode, "output": output}


def _without_request_id(fields):
    """The command makes up a new one each time."""
    return {name: value for name, value in fields.items() if name != "request_id"}
