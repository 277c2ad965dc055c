import unicodedata

import pytest

from spamd.mailboxes.folder_names import (
    SPECIAL_USES,
    decode_folder_name,
    names,
    role_of,
    sieve_pattern,
)
from tests.peers.dovecot import encode_folder_name


@pytest.mark.parametrize("role", SPECIAL_USES.values())
def test_every_name_is_known_however_it_is_stored(role):
    for name in names(role):
        spellings = (
            name,
            name.lower(),
            name.replace(" ", "_"),
            encode_folder_name(name),
            unicodedata.normalize("NFD", name),
        )
        assert set(map(role_of, spellings)) == {role}, name


@pytest.mark.parametrize("name", ["INBOX", "Junkyard", "Not spam", "Binders", "Sentinel", "R&D", "&AP-", ""])
def test_other_names_have_no_role(name):
    assert role_of(name) is None


def test_a_name_comes_back_from_imaps_encoding():
    assert decode_folder_name(encode_folder_name("R&D + Entwürfe 台北 😀")) == "R&D + Entwürfe 台北 😀"


def test_the_patterns_fit_a_sieve_variable():
    assert all(len(sieve_pattern(role).encode()) < 4000 for role in ("junk", "trash"))
