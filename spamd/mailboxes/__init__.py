"""Where mail is kept: files, mboxes, Maildirs and IMAP."""
