"""spamd allow"""

from spamd.cli.sender_lists import list_commands

command = list_commands("Edit the senders whose mail is never spam, when DKIM or DMARC vouches for them.")
