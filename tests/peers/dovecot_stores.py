"""A private Dovecot 2.3 whose users each keep mail in another way. All mail belongs to the account `nobody`."""

import imaplib
import shutil
import subprocess
import time
from functools import cache

from tests.peers import require
from tests.peers.dovecot import Dovecot

STORES = {
    "plain": "",
    **{method: f"userdb_zlib_save={method}" for method in ("gz", "bz2", "zstd", "lz4")},
    "encrypted": "userdb_mail_crypt_save_version=2",
    "mdbox": "userdb_mail=mdbox:~/mdbox",
    "sdbox": "userdb_mail=sdbox:~/sdbox",
}
_SETTINGS = """
mail_plugins = zlib mail_crypt
mail_home = {home}/mail/%u
mail_location = maildir:~/Maildir
plugin {{
  mail_crypt_save_version = 0
  mail_crypt_global_private_key = <{home}/private.pem
  mail_crypt_global_public_key = <{home}/public.pem
}}
namespace inbox {{
  mailbox Unwanted {{
    special_use = \\Junk
  }}
}}
namespace {{
  type = public
  prefix = Shared/
  separator = /
  location = maildir:{home}/mail/.shared
}}
userdb {{
  driver = passwd-file
  args = {home}/users
  default_fields = uid=nobody gid=nogroup
}}
"""


class DovecotStores(Dovecot):
    """Its users are named as in STORES."""

    def __init__(self, home):
        super().__init__(home, _SETTINGS.format(home=home))
        self._session = cache(self.login)
        self.file, self.mail = self.config / "dovecot.conf", self.home / "mail"
        self.file.write_text(self.file.read_text().replace("userdb {\n  driver = static\n  args = uid=nobody\n}", ""))
        for step in (
            "genpkey -algorithm EC -pkeyopt ec_paramgen_curve:prime256v1 -out private.pem",
            "pkey -in private.pem -pubout -out public.pem",
        ):
            subprocess.run([require("openssl"), *step.split()], cwd=self.home, check=True)
        shutil.chown(self.home / "private.pem", "nobody")
        (self.home / "users").write_text("".join(f"{user}:::::::{fields}\n" for user, fields in STORES.items()))

    def put(self, user, folder, raws, flags="", days_old=5):
        arrived = imaplib.Time2Internaldate(time.time() - days_old * 86400)
        mailboxes = self._session(user)
        mailboxes.create(f'"{folder}"')
        for raw in raws:
            assert mailboxes.append(f'"{folder}"', f"({flags})", arrived, raw)[0] == "OK"
