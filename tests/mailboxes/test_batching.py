from spamd.mailboxes.files import batched


def test_a_batch_ends_at_either_limit_and_a_large_item_goes_alone():
    sizes = [1, 1, 1, 1, 9, 50, 0, 10]
    assert list(batched(sizes, int, 3, 10)) == [[1, 1, 1], [1, 9], [50], [0, 10]]
    assert list(batched([], int, 3, 10)) == []
