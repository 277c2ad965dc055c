# Get this mailbox's own verdict, and file spam into the junk folder that the user already has, or else into a new one.
require ["editheader", "fileinto", "mailbox", "regex", "special-use", "variables", "vnd.dovecot.execute"];

# The headers hold one verdict for all recipients, made before aliases were expanded. So ask spamd again:
#   keep                             The headers are right for this mailbox. No answer at all means the same.
#   replace|FLAG|STATUS|LEVEL|SCORE  These are right.
#   shadow                           This is a trial, so do nothing.
#   unanswered                       spamd is down, and set-up began a trial.
if execute :pipe :output "answer" "spamd-verdict" {}

if string :is "${answer}" "shadow" {
  stop;
} elsif string :matches "${answer}" "replace|*|*|*|*" {
  deleteheader "X-Spam-Flag";
  deleteheader "X-Spam-Status";
  deleteheader "X-Spam-Level";
  deleteheader "X-Spam-Score";
  # A user who is switched off gets none.
  if not string :is "${2}" "" {
    addheader "X-Spam-Score" "${4}";
    addheader "X-Spam-Level" "${3}";
    addheader "X-Spam-Status" "${2}";
  }
  if string :is "${1}" "YES" {
    addheader "X-Spam-Flag" "YES";
  }
} elsif anyof (string :is "${answer}" "unanswered", exists "X-Spamd-Status") {
  # In a trial, the flag is another filter's.
  if not header :regex "X-Spam-Status" "^Yes, .* tests=[A-Z_]+[[:space:]]+autolearn=no( version=.*)?$" {
    stop;
  }
}

if header :is "X-Spam-Flag" "YES" {
  if anyof (specialuse_exists "\\Junk", mailboxexists "@PREFIX@Junk") {
    fileinto :specialuse "\\Junk" "@PREFIX@Junk";
  }
@OTHER_JUNK_FOLDERS@
  else {
    fileinto :create "@PREFIX@Junk";
  }
  stop;
}
