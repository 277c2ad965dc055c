"""Give Prometheus the alert rules and Grafana the dashboard."""

from spamd.errors import ConfigError
from spamd.host.installation import Installation, read_text
from spamd.host.setup.steps import File, Step, template

DIRECTORY = "/etc/prometheus"
_RULES, _DASHBOARD = "spamd-alerts.yml", "spamd-dashboard.json"


def steps(host: Installation, directory: str) -> list[Step]:
    address = host.listener("http")
    if isinstance(address, str):
        raise ConfigError("Prometheus cannot use a Unix socket. Set listen.http to HOST:PORT.")
    rules, dashboard = (File(f"{directory}/{name}", template(name)) for name in (_RULES, _DASHBOARD))
    note = (
        f"Merge this into {directory}/prometheus.yml, and run `systemctl reload prometheus`:\n"
        f"  rule_files: [{rules.path}]\n"
        "  scrape_configs:\n"
        "    - job_name: spamd\n"
        f'      static_configs: [{{targets: ["{address.text}"]}}]'
    )
    is_known = _RULES in read_text(f"{directory}/prometheus.yml")
    return [
        Step("The alert rules.", ["systemctl reload prometheus"] if is_known else [], [rules]),
        Step("The dashboard. In Grafana, choose Dashboards, New, Import, and give it this file.", files=[dashboard]),
        *([] if is_known else [Step(note, by_hand=True)]),
    ]


def removal(directory: str) -> list[Step]:
    return [
        Step(f"Take {_RULES} and the job named spamd out of {directory}/prometheus.yml, and reload.", by_hand=True),
        Step("Remove the rules and the dashboard's file.", [f"rm -f {directory}/{_RULES} {directory}/{_DASHBOARD}"]),
    ]
