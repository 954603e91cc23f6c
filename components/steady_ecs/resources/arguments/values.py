"""Types that many arguments share."""

from collections.abc import Mapping, Sequence

from pulumi import Input

Strings = Input[Sequence[Input[str]]]


StringMap = Input[Mapping[str, Input[str]]]
