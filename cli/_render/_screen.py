"""Shows a run as it goes, on standard error: who is speaking, the streamed text and the spending."""

import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TextIO

from ...runtime import Event, Transcript
from .._hosted_calls import streamed_text
from .._teams._results import UsageTally
from .._text import clipped, indented, one_line, safe, spent
from ._story import Line, Story
from ._terminal import is_rich, say

if TYPE_CHECKING:
    from rich.console import Console, RenderableType

_TOOL_RESULT = 400  # characters; `show` has the whole
_STREAMED_ROWS = 12  # shared among all who are speaking


class Screen:
    """Follows a run, and shows nothing."""

    def __init__(self) -> None:
        self.tally, self.story = UsageTally(), Story()
        self.speaking: dict[str, tuple[str, str]] = {}  # by actor or hosted call: the name, and the text so far
        self.has_followed = False
        self._calls: set[str] = set()
        self._last: Line | None = None
        self._waiting: list[Line] = []
        self._asking = False

    def follow(self, event: Event) -> None:
        self.has_followed = True
        self.tally.add(event)
        self.story.follow(event)
        actor, kind = event.actor, event.kind
        if (call := self.story.hosted.calls.get(event.seq)) and call.asks_a_model:
            self._follow_hosted(event)
        if kind == "effect" and event.data["name"] in ("model_call", "external"):
            self._calls.add(event.data["id"])
            self.speaking[actor] = self.story.name(event), ""
            self.began(actor)
        elif kind == "chunk" and event.data["id"] in self._calls and actor in self.speaking:
            self.speaking[actor] = self.story.name(event), self.speaking[actor][1] + event.data["value"]
            self.streamed(actor)
        elif (line := self.story.tell(event)) and not self._repeats(event, line):
            self._last = line
            long = kind in ("tool", "guardrail")
            self.add(line._replace(text=clipped(line.text, _TOOL_RESULT)) if long else line, event)
        if kind in ("turn", "retry", "incomplete"):
            self.speaking.pop(actor, None)

    def _follow_hosted(self, event: Event) -> None:
        """One actor may make many such calls at once. Their text is only redrawn: tools' results must go first."""
        if event.kind == "turn":
            for line in self.story.before(event):
                self.add(line._replace(text=clipped(line.text, _TOOL_RESULT)), event)
        elif event.kind in ("effect", "chunk"):
            text = self.speaking.get(event.data["id"], ("", ""))[1] + streamed_text(event)
            self.speaking[event.data["id"]] = self.story.name(event), text
        else:
            self.speaking.pop(event.data["id"], None)

    def _repeats(self, event: Event, line: Line) -> bool:
        """Whether the line has been told already, or will be."""
        if event.kind == "effect":  # a question is put by the prompt or the closing lines
            return bool(event.data["name"] != "wall_sleep")
        if event.kind == "finish" and event.actor.count("/") == 1:  # the team's own stop, which the closing lines give
            return True
        last = self._last  # every pattern above a failure tells it again
        return event.kind in ("finish", "flag") and bool(last and last.warns and last.text and last.text in line.text)

    def began(self, actor: str) -> None:
        """A model has been asked."""

    def streamed(self, actor: str) -> None:
        """More of its reply has come."""

    def add(self, line: Line, event: Event) -> None:
        """Something has been said or done."""

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Leaves the terminal to a question. What is said meanwhile waits."""
        self.close()
        self._asking = True
        try:
            yield
        finally:
            self._asking = False
            self._flush()

    def _flush(self) -> None:
        """Prints the lines that wait, if it may."""

    def close(self, answer: str | None = None) -> None:
        """`answer` is about to be printed on the same terminal, and need not stand there twice."""


class PlainScreen(Screen):
    """Only ever appends. One speaker streams at a time, and what others say waits until that one has ended."""

    def __init__(self) -> None:
        super().__init__()
        self._streaming: str | None = None
        self._shown = ""

    def began(self, actor: str) -> None:
        if self._streaming == actor:  # another attempt
            self._end_stream()
        self.streamed(actor)

    def streamed(self, actor: str) -> None:
        name, text = self.speaking[actor]
        if self._streaming is None and not self._asking:
            self._streaming, self._shown = actor, ""
            say(f"{one_line(name)} is speaking", err=True)
        if self._streaming == actor and text.strip():
            whole = indented(text)
            say(whole[len(self._shown) :], err=True, end="")
            self._shown = whole

    def add(self, line: Line, event: Event) -> None:
        if event.actor == self._streaming:
            whole = bool(self._shown) and self._shown == indented(line.text)
            if whole or (not self._shown and not line.warns):
                rest = "\n" if whole else f"{indented(line.text)}\n"
                say(f"{rest}  {line.remark}\n", err=True)
                self._streaming = None
                self._flush()
                return
            self._end_stream()
        self._waiting.append(line)
        self._flush()

    def _end_stream(self) -> None:
        if self._streaming is not None:
            say("\n" if self._shown else "", err=True)
        self._streaming = None

    def _flush(self) -> None:
        while self._waiting and self._streaming is None and not self._asking:
            say(f"{self._waiting.pop(0).plain()}\n", err=True)

    def close(self, answer: str | None = None) -> None:
        self._end_stream()
        self._flush()


class RichScreen(Screen):
    """Finished turns scroll by. Below them, the replies that are coming in and the spending are redrawn."""

    def __init__(self) -> None:
        from rich.live import Live

        super().__init__()
        self._console = _console(sys.stderr)
        self._live = Live(console=self._console, get_renderable=self._draw, transient=True, refresh_per_second=8)
        self._live.start()

    def follow(self, event: Event) -> None:
        if event.kind in ("start", "effect"):  # so the latest turn was not the last
            self._flush()
        super().follow(event)

    def add(self, line: Line, event: Event) -> None:
        self._flush()
        self._waiting.append(line)
        if event.kind != "turn" or len(self.speaking) > 1:
            self._flush()

    def _flush(self) -> None:
        while self._waiting and not self._asking:
            self._console.print(_drawn(self._waiting.pop(0)))

    def _draw(self) -> "RenderableType":
        from rich.console import Group
        from rich.text import Text

        room = max(2, min(_STREAMED_ROWS, self._console.height - 4))
        speaking, width = list(self.speaking.values()), max(1, self._console.width - 2)
        shown, parts = speaking[: room // 2], list["RenderableType"]()
        for name, text in shown:
            parts.append(Text.assemble((safe(one_line(name)), "bold cyan"), ("  is speaking", "dim")))
            tail = Text(safe(text.strip()[-4000:].replace("\r\n", "\n"))).wrap(self._console, width)
            rows = room // len(shown) - 1  # one is the name's
            parts += [Text(f"  {row.plain.rstrip()}") for row in tail[-rows:]]
        more = f"{len(speaking) - len(shown)} more speaking. " if len(speaking) > len(shown) else ""
        return Group(*parts, Text(f"{more}So far: {spent(self.tally.totals)}", "dim"))

    @contextmanager
    def paused(self) -> Iterator[None]:
        try:
            with super().paused():
                yield
        finally:
            self._live.start()

    def close(self, answer: str | None = None) -> None:
        self._live.stop()
        if self._waiting and self._waiting[-1].text == answer:
            last = self._waiting.pop()
            self._flush()
            self._console.print(_drawn(last._replace(remark=f"{last.remark} gave the answer", text="")))
        self._flush()


def screen_for(quiet: bool, earlier: Collection[Event] | Transcript = ()) -> Screen:
    """What was spent in `earlier`, before a resume, counts too."""
    screen = Screen() if quiet else RichScreen() if is_rich(sys.stderr) else PlainScreen()
    screen.tally, screen.story = UsageTally(earlier), Story(earlier)
    return screen


def _console(stream: TextIO) -> "Console":
    from rich.console import Console

    return Console(file=stream, markup=False, emoji=False, highlight=False)


def _drawn(line: Line) -> "RenderableType":
    from rich.console import Group
    from rich.padding import Padding
    from rich.text import Text

    who, remark = (safe(one_line(part)) for part in (line.who, line.remark))
    heading = Text.assemble((who, "bold cyan"), "  " if who else "", (remark, "yellow" if line.warns else "dim"))
    text = safe(line.text.strip().replace("\r\n", "\n"))
    return Group(heading, *([Padding(Text(text), (0, 0, 0, 2), expand=False)] if text else []), Text())


def print_lines(lines: list[Line]) -> None:
    """A conversation as a command's result, on standard output."""
    out = _console(sys.stdout) if is_rich(sys.stdout) else None
    for line in lines:
        if out is None:
            say(f"{line.plain()}\n")
        else:
            out.print(_drawn(line))
