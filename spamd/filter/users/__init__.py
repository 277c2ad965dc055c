"""Who a user is, and what is theirs alone: policy, reports and correspondents."""
