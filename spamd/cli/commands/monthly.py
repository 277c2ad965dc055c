"""spamd monthly"""

import socket
from datetime import date, timedelta

import click

from spamd.cli.options import config_and_json
from spamd.cli.output import columns, print_result
from spamd.host.mailing import send_mail
from spamd.record.domains import month_of
from spamd.settings.loading import load
from spamd.wording import printable, readable_domains

_LEGEND = "Lost ham and missed spam are the mistakes that people corrected."


@click.command()
@click.option("--mail", is_flag=True, help="Also send it to admin_address.")
@config_and_json
def monthly_command(mail: bool, as_json: bool, config: str | None) -> None:
    """Count each domain's mail, spam and corrections this month, or on the 1st, last month."""
    settings, day = load(config), date.today() - timedelta(days=1)
    domains = month_of(day, settings)
    rows = [[printable(readable_domains(name)), *(f"{n:,}" for n in each.values())] for name, each in domains.items()]
    title = f"spamd on {socket.gethostname()} in {day:%B %Y}"
    text = "\n".join([*columns([["Domain", "Mail", "Spam", "Lost ham", "Missed spam"], *rows]), "", _LEGEND])
    text = text if rows else "No mail was recorded."
    if mail and settings.admin_address:
        send_mail(settings.admin_address, title, text)
    print_result(as_json, {"month": f"{day:%Y-%m}", "domains": domains}, f"{title}\n\n{text}")
