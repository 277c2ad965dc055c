# Runs after the user's own rules, on mail that they leave in the inbox. File spam into Junk.
require ["fileinto", "mailbox", "regex", "special-use", "variables", "vnd.dovecot.execute"];

if not header :is "X-Spam-Flag" "YES" { stop; }

# Ask what this mailbox wants. "keep" is to go by the flag, and "unanswered" is that spamd is down during a trial.
if execute :input "X-Spam-Flag: YES" :output "answer" "spamd-verdict" {}
if string :is "${answer}" ["shadow", "inbox"@WHEN_DOWN@] { stop; }

if anyof (string :is "${answer}" "unanswered", exists "X-Spamd-Status") {
  # In a trial, the flag is another filter's.
  if not header :regex "X-Spam-Status" "^Yes, .* tests=[A-Z_]+[[:space:]]+autolearn=no( version=.*)?$" { stop; }
}

if anyof (specialuse_exists "\\Junk", mailboxexists "@PREFIX@Junk") { fileinto :specialuse "\\Junk" "@PREFIX@Junk"; }
elsif mailboxexists "@PREFIX@Spam" { fileinto "@PREFIX@Spam"; }
elsif mailboxexists "@PREFIX@Junk E-mail" { fileinto "@PREFIX@Junk E-mail"; }
elsif mailboxexists "@PREFIX@Junk Email" { fileinto "@PREFIX@Junk Email"; }
else { fileinto :create "@PREFIX@Junk"; }
