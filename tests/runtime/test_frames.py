import asyncio
import dataclasses
import sys

import attrs

from callboard.runtime import simulate
from callboard.runtime._frames import users_line


def here():
    return f"test_frames.py, line {sys._getframe(1).f_lineno}"


def callers_line(*_):
    return users_line(sys._getframe(1))


def test_the_users_line_is_found_through_python_a_package_and_generated_code():
    made = dataclasses.make_dataclass("Made", [("line", str, dataclasses.field(default_factory=callers_line))])
    converted = attrs.make_class("Converted", {"line": attrs.field(converter=attrs.converters.optional(callers_line))})
    assert made().line == here()
    assert converted(1).line == here()
    assert users_line(None) == ""


def test_the_line_that_started_the_run_is_not_taken_for_one_inside_it():
    async def main():
        lines = []
        asyncio.get_running_loop().call_soon(lambda: lines.append(callers_line()))
        await asyncio.sleep(1)
        return lines

    assert simulate(main).result[0].startswith("test_frames.py")
    assert simulate(callers_line).result == ""
