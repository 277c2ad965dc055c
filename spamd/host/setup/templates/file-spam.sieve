# File spam into the junk folder that the user already has, or else into a new one.
require ["fileinto", "mailbox", "special-use"];

if header :is "X-Spam-Flag" "YES" {
  if anyof (specialuse_exists "\\Junk", mailboxexists "Junk") {
    fileinto :specialuse "\\Junk" "Junk";
  } elsif mailboxexists "Spam" {
    fileinto "Spam";
  } elsif mailboxexists "Junk E-mail" {
    fileinto "Junk E-mail";
  } elsif mailboxexists "Junk Email" {
    fileinto "Junk Email";
  } elsif mailboxexists "INBOX.Junk" {
    fileinto "INBOX.Junk";
  } elsif mailboxexists "INBOX.Spam" {
    fileinto "INBOX.Spam";
  } else {
    fileinto :create "Junk";
  }
  stop;
}
