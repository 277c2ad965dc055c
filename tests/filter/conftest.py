import msgspec
import pytest

from spamd.evaluation.scratch import Scratch
from spamd.settings.schema import Settings
from tests.sample_mail import ham, spam


@pytest.fixture
def make_filter():
    def make(each=30, slot_bits=20, **settings):
        scratch = Scratch(msgspec.convert(settings, Settings), key=b"a key for a test", slot_bits=slot_bits)
        for n in range(1000, 1000 + each):
            scratch.learn(ham(n), False)
            scratch.learn(spam(n), True)
        return scratch

    return make
