"""A private Prometheus that scrapes one daemon and evaluates the shipped rules."""

import http.client
import json
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlencode

from tests.daemon_process import accepts, free_port, wait_until
from tests.peers import require

CONFIG = Path(__file__).parents[2] / "config"
ALERTS = CONFIG / "prometheus" / "alerts.yml"


class Prometheus:
    def __init__(self):
        self.port = free_port()

    def get(self, path, **parameters):
        """The reply's data, or None while the server is starting."""
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)) as link:
            link.request("GET", f"/api/v1/{path}?{urlencode(parameters)}")
            reply = link.getresponse()
            body = reply.read()
        assert reply.status in (200, 503), body
        return json.loads(body)["data"] if reply.status == 200 else None

    def values(self, query):
        data = self.get("query", query=query)
        return [float(series["value"][1]) for series in data["result"]] if data else []


@contextmanager
def scraping(daemon):
    program, server, config = require("prometheus"), Prometheus(), daemon.home / "prometheus.yml"
    job = {"job_name": "spamd", "static_configs": [{"targets": [f"127.0.0.1:{daemon.ports['http']}"]}]}
    pace = {"scrape_interval": "250ms", "evaluation_interval": "500ms"}
    config.write_text(json.dumps({"global": pace, "rule_files": [str(ALERTS)], "scrape_configs": [job]}))
    options = {
        "config.file": config,
        "storage.tsdb.path": daemon.home / "tsdb",
        "web.listen-address": f"127.0.0.1:{server.port}",
        "log.level": "error",
    }
    with subprocess.Popen([program, *(f"--{name}={value}" for name, value in options.items())]) as process:
        try:
            wait_until(lambda: accepts(server.port) and server.values("up == 1"))
            yield server
        finally:
            process.kill()
