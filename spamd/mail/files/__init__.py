"""What an attached file shows when it is opened: an invitation, a web page or a PDF."""
