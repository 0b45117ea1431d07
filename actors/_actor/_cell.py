"""The machinery behind one actor: its mailbox, the message in hand, and its life and death."""

import asyncio
from collections import deque
from collections.abc import Hashable
from contextvars import copy_context
from types import CoroutineType
from typing import TYPE_CHECKING, Any

from attrs import frozen

from ...runtime import CallboardError
from ...runtime._core import Kernel, Owner, Task, describe_error, is_fatal, nanoseconds, stored_name, warn
from .. import _stored as stored
from ._handlers import Exceptions, Handlers
from ._mail import Letter, VoidableLetter
from ._options import ActorFailed, Mailbox, MailboxFull, Restart, Unhandled
from ._ref import Ref

if TYPE_CHECKING:
    from ._timers import Tick


@stored.stopped
@frozen
class Stopped:
    """Tells a watcher that an actor has ended. `error` is None if it did not fail."""

    actor: Ref
    error: str | None = None


class Cell(Owner):
    __slots__ = (
        "actor", "bound", "busy", "context", "delayed", "error", "handlers", "leaving", "letter", "mailbox", "raises",
        "recipe", "ref", "restarts", "rule", "stash", "task", "timers", "waiting", "watchers",
    )  # fmt: skip

    parent: Owner

    def __init__(
        self, kernel: Kernel, name: str, recipe: Any, handlers: Handlers, rule: str | Restart, bound: Mailbox | None
    ) -> None:
        super().__init__(kernel, kernel.loop.owner, name)
        self.recipe, self.handlers, self.rule, self.bound = recipe, handlers, rule, bound
        self.ref = Ref(self)
        self.context = copy_context()
        self.actor: Any = None
        self.busy = self.leaving = False
        self.letter: Letter | None = None  # in hand
        self.task: Task | None = None
        self.raises: Exceptions = ()
        self.error: BaseException | None = None
        self.mailbox: deque[Letter] | None = None
        self.waiting: dict[VoidableLetter, None] | None = None  # what counts against `bound`
        self.delayed: dict[Letter, None] | None = None
        self.stash: list[Letter] | None = None
        self.timers: dict[Hashable, Tick] | None = None
        self.watchers: dict[Cell, None] | None = None
        self.restarts: tuple[int, ...] = ()

    def build(self) -> None:
        """Runs `__init__` as the actor, so that what it spawns and sends is its own."""
        cls, args, kwargs = self.recipe
        loop = self.kernel.loop
        spawner, loop.owner = loop.owner, self
        try:
            actor = cls.__new__(cls)
            object.__setattr__(actor, "ref", self.ref)
            actor.__init__(*args, **kwargs) if kwargs else actor.__init__(*args)
            self.actor = actor
        finally:
            loop.owner = spawner

    def make_room(self, letter: VoidableLetter, bound: Mailbox) -> bool:
        """Applies the overflow rule. False means that the new letter was dropped."""
        self.touch()
        waiting = self.waiting = self.waiting or {}
        if len(waiting) >= bound.capacity:
            error = MailboxFull(
                f"The mailbox of {self.path} holds its {bound.capacity} messages. Send more slowly, or raise capacity."
            )
            if bound.overflow == "refuse":
                raise error
            victim = letter if bound.overflow == "drop_newest" else next(iter(waiting))
            victim.bury("the mailbox was full", error)
            victim.void = True
            if victim is letter:
                return False
            del waiting[victim]
        waiting[letter] = None
        return True

    def put_aside(self, letter: Letter) -> None:
        if self.delayed:
            self.delayed.pop(letter, None)
        if not self.alive:
            letter.bury("the actor has stopped")
            return
        if self.mailbox is None:
            self.mailbox = deque()
        self.mailbox.append(letter)
        letter.hold()

    def handle(self, letter: Letter) -> None:
        if self.delayed:
            self.delayed.pop(letter, None)
        if self.waiting:
            self.waiting.pop(letter, None)  # type: ignore[call-overload]
        letter.record()
        self.letter, message = letter, letter.message
        scheduler, handler = self.kernel.scheduler, self.handlers[type(message)]
        if handler is None:
            self.fail(self._unhandled(message))
            return
        if scheduler is not None and scheduler.fault("crash", f"{self.path} on {letter.describe()}"):
            self.fail(CallboardError(f"An injected crash of {self.path}."))
            return
        try:
            result = self.context.run(handler.function, self.actor, message)
        except Exception as error:
            self._raised(error, handler.raises)
            return
        if type(result) is CoroutineType:
            self.busy, self.raises = True, handler.raises
            letter.hold()
            self.task = self.kernel.loop.start(result, self, self.context, self._task_ended)
        elif type(letter) is Letter and not (letter.held or self.leaving or self.mailbox):  # nothing to finish
            self.letter = None
        else:
            self._returned(result)

    def _task_ended(self, task: Task) -> None:
        try:
            result = task.result()
        except asyncio.CancelledError:
            if task is self.task:
                self.fail(CallboardError(f"The handler of {self.path} was cancelled, or awaited something that was."))
        except BaseException as error:
            if task is self.task:
                self._raised(error, self.raises)
            else:  # raised while cleaning up, after a stop or restart
                self.kernel.fail(error, self)
        else:
            if task is self.task:
                self._returned(result)

    def _returned(self, result: Any) -> None:
        try:
            if self.letter is not None:
                self.letter.answer(result)
        except Exception as error:
            self.fail(error)
        else:
            self._put_down()

    def _raised(self, error: BaseException, listed: Exceptions) -> None:
        if isinstance(error, listed) and not is_fatal(error) and self.letter and self.letter.refuse(error):
            self._put_down()
        else:
            self.fail(error)

    def _put_down(self) -> None:
        if self.letter is not None:
            self.letter.release()
        self.letter = self.task = None
        if self.actor is None:  # its own handler brought it down
            return
        self.busy = False
        if self.leaving:
            self.stop()
        else:
            self.look_in_mailbox()

    def look_in_mailbox(self) -> None:
        if self.mailbox:
            self.busy = True  # no newcomer may pass those that wait
            self.kernel.loop.call_soon(self._resume)

    def _resume(self) -> None:
        if self.task is None and self.actor is not None:
            self.kernel.loop.owner = self
            self.busy = False
            while self.mailbox and not self.kernel.closing:
                if not (letter := self.mailbox.popleft()).void:
                    self.handle(letter)
                    break

    def _unhandled(self, message: Any) -> Unhandled:
        name, known = stored_name(type(message)), ", ".join(map(stored_name, self.handlers.declared))
        fix = f"Add a method marked @on whose parameter is annotated {name}."
        if isinstance(message, type):
            fix = f"Send an instance, {message.__name__}(...), and not the class."
        return Unhandled(f"{self.path} has no handler for {name}; it handles {known or 'nothing'}. {fix}")

    def blocker(self) -> Task | None:
        return self.task

    def touch(self) -> None:
        if self.kernel.scheduler is not None:
            self.kernel.scheduler.touch(self)

    def obituary(self) -> ActorFailed:
        state = f"failed with {describe_error(self.error)}" if self.error else "has stopped"
        error = ActorFailed(f"{self.path} cannot answer: it {state}")
        error.__cause__ = self.error
        return error

    def fail(self, error: BaseException, origin: Owner | None = None) -> None:
        kernel, origin = self.kernel, origin or self
        self.cause = kernel.record(self, "failure", error=describe_error(error))
        warn(self, "actor failed", error=describe_error(error))
        if is_fatal(error) or kernel.closing or not self.alive:
            kernel.fail(error, origin)
            return
        self.error = error
        if isinstance(self.rule, Restart) and self._restart(self.rule):
            return
        self.stop()
        if self.rule != "stop":
            self.parent.cause = self.cause
            if isinstance(self.parent, Cell):
                self.parent.fail(error, origin)
            else:
                kernel.fail(error, origin)

    def _restart(self, rule: Restart) -> bool:
        now, window = self.kernel.clock.now, nanoseconds(rule.within)
        recent = tuple(time for time in self.restarts if window is None or now - time < window)
        if len(recent) >= rule.max_restarts:
            return False
        self.restarts = (*recent, now)
        handler = self.task
        self._clear()
        self.unstash()
        self.busy = True
        self.hold(1)
        pause = _pause(rule.backoff * 2.0 ** min(len(recent), 64), handler)
        self.task = self.kernel.loop.start(pause, self, None, self._rebuild)
        return True

    def _rebuild(self, pause: Task) -> None:
        self.hold(-1)
        if pause is self.task and not self.kernel.closing:
            self.task, self.error, self.leaving = None, None, False
            self.cause = self.kernel.record(self, "restart")
            try:
                self.build()
            except Exception as error:
                self.fail(error)
            else:
                self._resume()

    def unstash(self) -> None:
        if self.stash:
            self.mailbox = deque([*self.stash, *(self.mailbox or ())])
            for letter in self.stash:
                letter.hold()
            self.stash = None

    def _clear(self) -> None:
        """Ends all that belongs to this incarnation of the actor."""
        self.touch()
        for child in reversed(list(self.children)) if self.children else ():
            child.stop()
        actor, letter, self.actor, self.letter, self.task = self.actor, self.letter, None, None, None
        self.cancel_tasks()
        if letter is not None:
            letter.release()
            letter.refuse(self.obituary())
        if actor is not None and hasattr(actor, "on_stop"):
            loop = self.kernel.loop
            stopper, loop.owner = loop.owner, self
            try:
                actor.on_stop()
            except Exception as error:
                self.kernel.fail(error, self)
            loop.owner = stopper
        while self.timers:
            self.timers.popitem()[1].cancel()

    def stop(self) -> None:
        if not self.alive:
            return
        self.alive = False
        self._clear()
        super().stop()
        self.cause = self.kernel.record_snapshots(self, ("stop",))
        for letter in (*(self.stash or ()), *(self.mailbox or ())):
            letter.bury("the run ended" if self.kernel.closing else "the actor has stopped")
        for letter in self.delayed or ():
            letter.release()
        self.recipe = self.stash = self.mailbox = self.waiting = self.delayed = None
        for watcher in self.watchers or ():
            self.notify(watcher)

    def notify(self, watcher: "Cell") -> None:
        if watcher.alive and not self.kernel.closing:
            letter = Letter(watcher, Stopped(self.ref, describe_error(self.error) if self.error else None))
            letter.sender, letter.cause = self, self.cause  # so that it follows the actor's last messages
            self.kernel.pending.append(letter)


async def _pause(seconds: float, handler: Task | None) -> None:
    if handler is not None:  # one message at a time holds across a restart too
        await asyncio.wait([handler])
    await asyncio.sleep(seconds)
