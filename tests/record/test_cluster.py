from tests.daemon_process import Daemon, wait_until
from tests.sample_mail import ham


def users_by_subject(node):
    return {row["subject"][-1]: row["users"] for row in node.call("/v1/recent")["verdicts"]}


def test_rename_and_erase_reach_every_nodes_verdicts_once_even_if_it_was_down(postgres, tmp_path):
    url = postgres.new_database()
    with Daemon(tmp_path / "first", store=url) as first, Daemon(tmp_path / "second", store=url) as second:
        for node in (first, second):
            for n, user in enumerate(["sales", "shop", "why%3F%20me"]):
                node.call(f"/v1/check?user={user}", ham(n))
        for old, new in (("sales", "spare"), ("shop", "sales"), ("spare", "shop")):
            first.call(f"/v1/users/rename?old={old}&new={new}", b"")
        swapped = {"0": ["shop"], "1": ["sales"]}
        wait_until(lambda: users_by_subject(second) == swapped | {"2": ["why? me"]})
        second.stop()
        first.call("/v1/users/erase?user=why%3F%20me", b"")
        second.start()
        wait_until(lambda: "2" not in users_by_subject(second))
        assert users_by_subject(first) == users_by_subject(second) == swapped
        assert first.call("/v1/users")["users"] == []
        assert b"covers only the node" in second.cli("find").stdout
