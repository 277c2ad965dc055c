"""The copies in systemd/ and config/dovecot/. `python -m tests.site.standard_files` rewrites them."""

from pathlib import Path

from spamd.cli.site import dovecot, systemd
from spamd.cli.site.installation import ACCOUNT, Installation
from spamd.settings.loading import SYSTEM_FILE
from spamd.settings.schema import Settings

ROOT = Path(__file__).parents[2]
SITE = Installation(
    Settings(state_dir=systemd.STATE_DIR, socket=systemd.SOCKET), SYSTEM_FILE, "/opt/spamd/bin/spamd", ACCOUNT
)


def standard_files():
    """What `spamd setup` prints for the installation in docs/setup.md, by the path of its copy."""
    copies = {}
    for step in systemd.steps(SITE, systemd.DIRECTORY):
        copies |= {ROOT / "systemd" / Path(file.path).name: file for file in step.files}
    for version in dovecot.VERSIONS:
        for step in dovecot.steps(SITE, dovecot.DIRECTORY, version, ""):
            for file in step.files:
                copies[ROOT / "config/dovecot" / Path(file.path).name.replace(".conf", f"-{version}.conf")] = file
    return copies


if __name__ == "__main__":
    for path, file in standard_files().items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(file.content)
        path.chmod(int(file.mode, 8))
