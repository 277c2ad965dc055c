# Runs before the user's own rules, so that they see this mailbox's own verdict.
require ["editheader", "variables", "vnd.dovecot.execute"];

# The headers hold one verdict for all recipients, made before aliases were expanded. So ask spamd again.
# Unless it answers replace|FLAG|STATUS|LEVEL|SCORE, they stand.
if execute :pipe :output "answer" "spamd-verdict" {}

if string :matches "${answer}" "replace|*|*|*|*" {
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
}
