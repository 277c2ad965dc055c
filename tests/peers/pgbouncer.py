"""A private PgBouncer in transaction mode, in front of the private PostgreSQL."""

import shutil
import subprocess
from contextlib import contextmanager

from tests.daemon_process import accepts, free_port, wait_until
from tests.peers import missing

_CONFIG = """
[databases]
* = host=127.0.0.1 port={server_port} user=spamd
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
; Nothing that a client sets for its session outlives a transaction.
server_reset_query_always = 1
"""


@contextmanager
def pgbouncer(postgres, url):
    """Yield the URL that reaches the same database through it."""
    if not (program := shutil.which("pgbouncer", path="/usr/sbin:/usr/bin:/usr/local/bin")):
        missing("PgBouncer is not installed")
    port, config = free_port(), postgres.home / "pgbouncer.ini"
    config.write_text(_CONFIG.format(server_port=postgres.port, port=port))
    config.chmod(0o644)
    with subprocess.Popen([program, "-q", config], cwd="/", **postgres.account) as process:
        try:
            wait_until(lambda: accepts(port))
            yield url.replace(f":{postgres.port}/", f":{port}/")
        finally:
            process.kill()
