"""spamd and its peers behind one interface. Each starts empty, on loopback, with no network checks.

The peers are Debian's: apt-get install --no-install-recommends bogofilter rspamd redis-server spamd
$SPAMD is the command that runs this project (default: .venv/bin/spamd).
"""

import http.client
import json
import math
import os
import re
import shlex
import shutil
import socket
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def spamc(address: int | Path, verb: str, raw: bytes, *headers: str) -> bytes:
    """Send one spamc request to a loopback port or a Unix socket; return the whole reply."""
    local = isinstance(address, Path)
    with socket.socket(socket.AF_UNIX if local else socket.AF_INET) as link:
        link.settimeout(60)
        link.connect(str(address) if local else ("127.0.0.1", address))
        head = "\r\n".join([f"{verb} SPAMC/1.5", *headers, f"Content-length: {len(raw)}", "", ""])
        link.sendall(head.encode() + raw)
        link.shutdown(socket.SHUT_WR)  # As spamc does.
        return b"".join(iter(lambda: link.recv(65536), b""))


def post(port: int, path: str, raw: bytes, headers: dict[str, str] | None = None) -> tuple[int, bytes]:
    link = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    link.request("POST", path, raw, headers or {})
    reply = link.getresponse()
    body = reply.read()
    link.close()
    return reply.status, body


class Filter:
    """score() returns (a number that is higher for spam, the verdict under default settings)."""

    def __init__(self, workers: int | None = None) -> None:
        self.workers = workers or 1
        self.home = Path(tempfile.mkdtemp(prefix="filter-"))
        self.processes: list[subprocess.Popen[bytes]] = []

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for process in reversed(self.processes):
            process.terminate()
            process.wait()
        shutil.rmtree(self.home, ignore_errors=True)

    def spawn(self, command: list[str], *ports: int) -> None:
        log = self.home / f"{ports[0]}.log"
        with log.open("ab") as out:
            process = subprocess.Popen(command, stdout=out, stderr=out, start_new_session=True)
        self.processes.append(process)
        deadline = time.monotonic() + 90
        while process.poll() is None and time.monotonic() < deadline:
            if all(map(is_listening, ports)):
                return
            time.sleep(0.05)
        raise RuntimeError(f"{command[0]} did not start: {log.read_text()[-300:]}")

    def start(self) -> None:
        pass

    def score(self, raw: bytes) -> tuple[float, bool]:
        raise NotImplementedError

    def learn(self, raw: bytes, is_spam: bool) -> None:
        raise NotImplementedError


class Spamd(Filter):
    """This project, through its listeners and commands."""

    def __init__(self, workers: int | None = None, **settings: object) -> None:
        super().__init__(workers)
        self.command = shlex.split(os.environ.get("SPAMD", ".venv/bin/spamd"))
        self.state, self.config = self.home / "state", self.home / "spamd.yaml"
        self.port, self.http = free_port(), free_port()
        listen = {"spamc": f"127.0.0.1:{self.port}", "http": f"127.0.0.1:{self.http}", "milter": None}
        listen |= settings.pop("listen", {})
        settings["policy"] = {"authserv_ids": ["mx.example.org"]} | settings.get("policy", {})
        self.config.write_text(
            json.dumps({"state_dir": str(self.state), "workers": self.workers, "listen": listen, **settings})
        )

    def start(self) -> None:
        self.spawn([*self.command, "serve", "--config", str(self.config)], self.http)

    def call(self, path: str, raw: bytes) -> dict:
        token = (self.state / "token").read_text().strip()
        status, body = post(self.http, path, raw, {"Authorization": f"Bearer {token}"})
        if status != 200:
            raise RuntimeError(f"{path} answered {status}: {body[:200]!r}")
        return json.loads(body)

    def score(self, raw: bytes) -> tuple[float, bool]:
        answer = self.call("/v1/check", raw)
        return answer["log_odds"], answer["verdict"] == "spam"

    def learn(self, raw: bytes, is_spam: bool) -> None:
        self.call("/v1/learn/spam" if is_spam else "/v1/learn/ham", raw)


class Bogofilter(Filter):
    def start(self) -> None:
        self.command = ["bogofilter", "-C", "-d", str(self.home)]

    def score(self, raw: bytes) -> tuple[float, bool]:
        printed = subprocess.run([*self.command, "-TT"], input=raw, capture_output=True).stdout
        spamicity = float(printed or 0.5)  # It prints nothing until it has learned a message.
        return spamicity, spamicity >= 0.99

    def learn(self, raw: bytes, is_spam: bool) -> None:
        subprocess.run([*self.command, "-s" if is_spam else "-n"], input=raw, capture_output=True, check=True)


class Rspamd(Filter):
    """Its Bayes classifier alone: no rules, no modules, and no 200-message gate."""

    def start(self) -> None:
        self.port, self.controller, redis = free_port(), free_port(), free_port()
        self.home.chmod(0o777)
        (self.home / "rspamd.conf").write_text(f"""
options {{ filters = ""; pidfile = "{self.home}/pid"; hs_cache_dir = "{self.home}/"; words_decay = 600;
  url_tld = "${{SHAREDIR}}/effective_tld_names.dat"; allow_raw_input = true;
  classify_headers = ["User-Agent", "X-Mailer", "Content-Type", "X-MimeOLE"];
  dns {{ nameserver = ["127.0.0.1:{free_port()}"]; }} }}
logging {{ type = "console"; level = "error"; }}
actions {{ reject = 15; add_header = 6; }}
group "statistics" {{ symbols {{ "BAYES_SPAM" {{ weight = 5.1; }} "BAYES_HAM" {{ weight = -3.0; }} }} }}
classifier "bayes" {{ tokenizer {{ name = "osb"; }} cache {{}} new_schema = true; min_tokens = 11; min_learns = 1;
  backend = "redis"; servers = "127.0.0.1:{redis}";
  statfile {{ symbol = "BAYES_HAM"; spam = false; }} statfile {{ symbol = "BAYES_SPAM"; spam = true; }} }}
worker "normal" {{ bind_socket = "127.0.0.1:{self.port}"; count = {self.workers}; mime = true; }}
worker "controller" {{ bind_socket = "127.0.0.1:{self.controller}"; count = 1; secure_ip = "127.0.0.1"; }}
""")
        self.spawn(["redis-server", "--bind", "127.0.0.1", "--port", str(redis), "--dir", str(self.home)], redis)
        user = ["-u", "_rspamd", "-g", "_rspamd"] if os.geteuid() == 0 else []
        self.spawn(["rspamd", "-f", "-c", str(self.home / "rspamd.conf"), *user], self.controller, self.port)

    def score(self, raw: bytes) -> tuple[float, bool]:
        symbols = json.loads(post(self.port, "/checkv2", raw)[1].decode(errors="replace")).get("symbols", {})
        for name, sign in (("BAYES_SPAM", 1), ("BAYES_HAM", -1)):
            if found := symbols.get(name):
                percent = float(found["options"][0].rstrip("%"))
                return sign * (percent - 50) + found["score"] / 1000, sign > 0
        return 0.0, False

    def learn(self, raw: bytes, is_spam: bool) -> None:
        post(self.controller, "/learnspam" if is_spam else "/learnham", raw)


class SpamAssassin(Filter):
    """Its Bayes plugin alone. The probability has four decimals, so ties cost it ROC area."""

    def start(self) -> None:
        self.port = free_port()
        self.home.chmod(0o777)
        for name in ("rules", "site"):
            (self.home / name).mkdir()
        plugins = "".join(f"loadplugin Mail::SpamAssassin::Plugin::{name}\n" for name in ("Check", "Bayes"))
        (self.home / "site" / "init.pre").write_text(plugins)
        (self.home / "rules" / "bayes.cf").write_text(
            f"bayes_path {self.home}/bayes\nbayes_auto_learn 0\nbayes_auto_expire 0\nlock_method flock\n"
            "bayes_min_ham_num 1\nbayes_min_spam_num 1\ndns_available no\nreport bayes=_BAYES_\n"
            "body BAYES_95 eval:check_bayes('0.95', '1.00')\ntflags BAYES_95 learn\nscore BAYES_95 5\n"
        )
        children = [f"--{bound}={self.workers}" for bound in ("min-children", "max-children", "max-spare")]
        self.spawn(
            ["/usr/sbin/spamd", "-L", "-x", "-l", "-s", "null", f"--listen=127.0.0.1:{self.port}", *children]
            + ["--max-conn-per-child=100000", "-C", f"{self.home}/rules", f"--siteconfigpath={self.home}/site"]
            + (["-u", "nobody"] if os.geteuid() == 0 else []),
            self.port,
        )

    def score(self, raw: bytes) -> tuple[float, bool]:
        found = re.search(rb"bayes=([\d.]+)", spamc(self.port, "REPORT", raw))
        probability = float(found[1]) if found else 0.5
        return probability, probability >= 0.95

    def learn(self, raw: bytes, is_spam: bool) -> None:
        spamc(self.port, "TELL", raw, f"Message-class: {'spam' if is_spam else 'ham'}", "Set: local")


class Textbook(Filter):
    """Multinomial naive Bayes on the body's words with add-one smoothing, as the tutorials teach it."""

    def start(self) -> None:
        self.counts: tuple[Counter[str], Counter[str]] = (Counter(), Counter())
        self.tokens, self.messages, self.vocabulary = [1, 1], [1, 1], set()

    @staticmethod
    def words(raw: bytes) -> list[str]:
        return re.findall(r"\w\w+", raw.decode("latin-1").partition("\n\n")[2].lower())

    def score(self, raw: bytes) -> tuple[float, bool]:
        known = [word for word in self.words(raw) if word in self.vocabulary]
        ham, spam = (
            math.log(messages) + sum(math.log((counts[w] + 1) / (tokens + len(self.vocabulary))) for w in known)
            for counts, tokens, messages in zip(self.counts, self.tokens, self.messages, strict=False)
        )
        return spam - ham, spam > ham

    def learn(self, raw: bytes, is_spam: bool) -> None:
        words = self.words(raw)
        self.counts[is_spam].update(words)
        self.vocabulary.update(words)
        self.tokens[is_spam] += len(words)
        self.messages[is_spam] += 1


class Logistic(Filter):
    """Online logistic regression on the byte 4-grams of the first 3,500 bytes (Cormack, TREC 2007)."""

    def start(self) -> None:
        self.weights: dict[bytes, float] = {}

    @staticmethod
    def grams(raw: bytes) -> set[bytes]:
        return {raw[i : i + 4] for i in range(min(len(raw), 3500) - 3)}

    def score(self, raw: bytes) -> tuple[float, bool]:
        total = math.fsum(self.weights.get(gram, 0.0) for gram in self.grams(raw))
        return total, total > 0

    def learn(self, raw: bytes, is_spam: bool) -> None:
        step = 0.002 * (is_spam - 1 / (1 + math.exp(-self.score(raw)[0])))
        for gram in self.grams(raw):
            self.weights[gram] = self.weights.get(gram, 0.0) + step


FILTERS = {kind.__name__.lower(): kind for kind in (Spamd, Bogofilter, Rspamd, SpamAssassin, Textbook, Logistic)}
