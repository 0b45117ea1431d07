"""The page in a narrow window, its theme, and what it draws."""

# ruff: noqa: F811

import base64

import pytest
from playwright.sync_api import expect
from support import scenes
from support.viewing import browser, show, tab  # noqa: F401

from callboard.actors import Agent, Scripted
from callboard.cli import view
from callboard.runtime import simulate

pytestmark = pytest.mark.slow

IS_IN_SIGHT = """element => {
    const { left, right, top, bottom } = element.getBoundingClientRect();
    const corners = [[left + 3, top + 3], [right - 3, bottom - 3]];
    return corners.every((at) => element.contains(document.elementFromPoint(...at)));
}"""
# The colours along the middle of a picture.
COLOURS = """async source => {
    const image = Object.assign(new Image(), { src: source });
    await image.decode();
    const pen = new OffscreenCanvas(image.width, image.height).getContext("2d");
    pen.drawImage(image, 0, 0);
    return [...new Uint32Array(pen.getImageData(0, image.height >> 1, image.width, 1).data.buffer)];
}"""


@pytest.mark.parametrize(("width", "runs"), [(390, 2), (700, 1), (900, 1), (1400, 2)])
def test_the_details_hide_neither_the_chosen_row_nor_is_the_top_bar_cut(show, width, runs):
    page = show(*[scenes.busy(10)] * runs, width=width)
    assert all(it.evaluate(IS_IN_SIGHT) for it in page.locator(".top :is(button, bdi)").all())
    rows = page.get_by_role("listbox").last
    rows.focus()
    for key in ["ArrowDown"] * 12 + ["End", "Home"]:
        page.keyboard.press(key)
        assert rows.locator("[aria-selected=true]").evaluate(IS_IN_SIGHT)
    assert page.locator("aside h3").evaluate(IS_IN_SIGHT)


def test_a_chosen_span_does_not_cross_its_turns_text(show):
    page = show(simulate(Agent("clerk", Scripted([OSError("The line is down.")], latency=1)), "Go."))
    expect(page.locator(".bar[aria-current]")).to_have_class("bar span flagged")
    box = page.locator(".track .bar.turn").bounding_box()
    at = [box["x"] + 30, box["y"] + box["height"] / 2]
    assert page.evaluate("at => document.elementFromPoint(...at).textContent", at) == "OSError: The line is down."


def test_a_busy_lane_is_not_blank(show):
    page = show(scenes.busy(), width=390)
    picture = base64.b64encode(page.locator(".lane", has_text="con").locator(".track").screenshot()).decode()
    colours = page.evaluate(COLOURS, f"data:image/png;base64,{picture}")
    assert colours.count(0xFFFFFFFF) < len(colours) / 10


def test_the_theme_is_remembered_and_can_be_switched_where_nothing_is(show):
    page = show(scenes.desk())
    page.get_by_label("Switch between light and dark").click()
    expect(show(scenes.crashed()).locator("html")).to_have_css("color-scheme", "dark")
    page.get_by_label("Switch between light and dark").click()
    expect(show(scenes.desk()).locator("html")).to_have_css("color-scheme", "light dark")  # the system's again
    frame = show(html=view(scenes.desk())._repr_html_()).frame_locator("iframe")
    frame.get_by_label("Switch between light and dark").click()
    expect(frame.locator("html")).to_have_css("color-scheme", "dark")
    frame.locator(".row").first.click()
    frame.get_by_role("button", name="Copy", exact=True).click()
    expect(frame.locator(".command button")).to_have_text("Copied")


def test_a_carrier_that_is_cut_off_is_drawn_where_it_stands(show):
    page = show(scenes.walled_in())
    colours = page.evaluate(COLOURS, page.locator("canvas").evaluate("canvas => canvas.toDataURL()"))
    cell = len(colours) // 7
    assert 0xFF5B18C2 in colours[5 * cell : 6 * cell]  # the first path's colour, as ABGR
    expect(page.locator(".legend")).to_contain_text("B: cut off")
