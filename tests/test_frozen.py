"""`@frozen` must act as `@dataclass(frozen=True)` does, so each test runs on both."""

import copy
from dataclasses import FrozenInstanceError, dataclass, field, replace
from functools import cached_property

import pytest

from steady_ecs.frozen import frozen


@pytest.fixture(params=[frozen, dataclass(frozen=True)], ids=["ours", "python"])
def decorate(request):
    return request.param


@pytest.fixture
def login(decorate):
    @decorate
    class Login:
        user: str
        password: str = field(default="", repr=False)
        seen: int = field(default=0, compare=False)

        @cached_property
        def initial(self):
            return self.user[0]

    return Login


def test_values_with_the_same_compared_fields_are_one(login):
    one, same, other = login("ci", "a", seen=1), login("ci", "a", seen=2), login("ci", "b")
    assert one.initial == "c"
    assert (one == same, one == other, one != same) == (True, False, False)
    assert len({one, same, other}) == 2


def test_a_subclass_compares_its_own_fields_and_never_equals_its_base(decorate, login):
    @decorate
    class Plain(login):
        pass

    @decorate
    class Scoped(login):
        scope: str = ""

    assert Plain("ci") != login("ci")
    assert Scoped("ci", scope="pull") == Scoped("ci", scope="pull") != Scoped("ci", scope="push")


def test_a_hidden_field_is_not_shown(login):
    assert repr(login("ci", "secret")).endswith(".Login(user='ci', seen=0)")


def test_a_field_changes_only_in_a_copy(login):
    one = login("ci")
    with pytest.raises(FrozenInstanceError):
        one.password = "other"
    with pytest.raises(FrozenInstanceError):
        del one.user
    assert (replace(one, password="other"), copy.deepcopy(one)) == (login("ci", "other"), login("ci"))
