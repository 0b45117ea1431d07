"""The machinery behind one actor: its mailbox, the message in hand, and its life and death."""

import asyncio
from collections import deque
from collections.abc import Hashable
from contextvars import Context, copy_context
from types import CoroutineType
from typing import Any

from attrs import frozen

from ...runtime import CallboardError
from ...runtime._core import Changes, Owner, Reads, Task, describe_error, duration, is_fatal, life, stored_name, warn
from .. import _stored as stored
from ._handlers import Exceptions, Handlers, is_of_library
from ._options import ActorFailed, Mailbox, MailboxFull, Restart, Unhandled
from ._ref import Envelope, Ref, TimerEnvelope

_NO_CONTEXT = Context()


@stored.stopped
@frozen
class Stopped:
    """Tells a watcher that an actor has ended. `error` is None if it did not fail."""

    actor: Ref
    error: str | None = None


class ActorCell(Owner):
    """One actor's mailbox, and the message in hand.

    A plain handler runs inside the step that delivers its message. One that can suspend gets a task, and further
    messages wait in the mailbox until that ends. An idle actor has no task.

    What it seldom needs is None until first used, since a run may have a million actors.
    """

    __slots__ = (
        "actor", "bound", "busy", "constructor", "context", "delayed", "envelope", "error", "handlers", "mailbox",
        "raises", "ref", "restarts", "rule", "stash", "stopping", "task", "timers", "waiting", "watchers",
    )  # fmt: skip

    parent: Owner

    def __init__(
        self, parent: Owner, name: str, constructor: Any, handlers: Handlers, rule: str | Restart, bound: Mailbox | None
    ) -> None:
        super().__init__(parent.kernel, parent, name)
        self.constructor, self.handlers, self.rule, self.bound = constructor, handlers, rule, bound
        self.ref = Ref(self)
        self.context = copy_context()
        self.actor: Any = None
        self.busy = self.stopping = False
        self.envelope: Envelope | None = None  # in hand
        self.task: Task | None = None
        self.raises: Exceptions = ()
        self.error: BaseException | None = None
        self.mailbox: deque[Envelope] | None = None
        self.waiting: dict[Envelope, None] | None = None  # what counts against `bound`
        self.delayed: dict[Envelope, None] | None = None
        self.stash: list[Envelope] | None = None
        self.timers: dict[Hashable, TimerEnvelope] | None = None
        self.watchers: dict[ActorCell, None] | None = None
        self.restarts: tuple[int, ...] = ()

    def build(self) -> None:
        """Runs `__init__` as the actor, so that what it spawns and sends is its own."""
        cls, args, kwargs = self.constructor
        kernel = self.kernel
        spawner, kernel.current = kernel.current, self
        try:
            actor = cls.__new__(cls)
            object.__setattr__(actor, "ref", self.ref)
            actor.__init__(*args, **kwargs) if kwargs else actor.__init__(*args)
            self.actor = actor
        finally:
            kernel.current = spawner

    # Mail.

    def post(self, envelope: Envelope, after: float) -> None:
        """Sends it to this actor, now or `after` some seconds."""
        if not after:
            self.kernel.send(envelope)
            return
        if (delay := duration("after", after)) is None:
            raise ValueError("after is infinite, so the message would never arrive.")
        if self.alive:
            self.delayed = self.delayed or {}
            self.delayed[envelope] = None
            envelope.hold()
        self.kernel.schedule(envelope, delay)

    def make_room(self, envelope: Envelope, bound: Mailbox) -> bool:
        """Applies the overflow rule. False means that the new envelope was dropped."""
        self.kernel.touch(self)
        waiting = self.waiting = self.waiting or {}
        if len(waiting) >= bound.capacity:
            error = MailboxFull(
                f"The mailbox of {self.path} holds its {bound.capacity} messages. Send more slowly, or raise capacity."
            )
            if bound.overflow == "refuse":
                raise error
            victim = envelope if bound.overflow == "drop_newest" else next(iter(waiting))
            victim.discard("the mailbox was full", error)
            victim.withdrawn = True
            if victim is envelope:
                return False
            del waiting[victim]
        waiting[envelope] = None
        return True

    def is_plumbing(self, envelope: Envelope) -> bool:
        """Whether it is a notice of a stop, or goes to one of the library's actors, or is such an actor's own word."""
        sender, kind = envelope.sender, type(envelope.recorded)
        if self.handlers.of_library or (kind is Stopped and envelope.recorded.actor.path == sender.path):
            return True
        return isinstance(sender, ActorCell) and sender.handlers.of_library and is_of_library(kind)

    def forget(self, envelope: Envelope) -> None:
        """It will never be handled, and so takes up no room."""
        for expected in (self.delayed, self.waiting):
            if expected:
                expected.pop(envelope, None)

    def enqueue(self, envelope: Envelope) -> None:
        if self.delayed:
            self.delayed.pop(envelope, None)
        if not self.alive:
            envelope.discard("the actor has stopped")
            return
        if self.mailbox is None:
            self.mailbox = deque()
        self.mailbox.append(envelope)
        envelope.hold()

    def handle(self, envelope: Envelope) -> None:
        if self.delayed:
            self.delayed.pop(envelope, None)
        if self.waiting:
            self.waiting.pop(envelope, None)
        kernel = self.kernel
        self.cause = kernel.record(self, stored.MESSAGE, envelope.cause, (envelope.sender.path, envelope.recorded))
        if self.timers and isinstance(envelope, TimerEnvelope):
            self._timer_fired(envelope, self.timers)
        self.envelope, message = envelope, envelope.message
        if (handler := self.handlers[type(message)]) is None:
            self.fail(self._unhandled(message))
            return
        if kernel.explored and kernel.fault("crash", f"{self.path} on {envelope.describe()}"):
            self.fail(CallboardError(f"An injected crash of {self.path}."))
            return
        try:
            result = self.context.run(handler.function, self.actor, message)
        except Exception as error:
            self._raised(error, handler.raises)
            return
        if type(result) is CoroutineType:
            self.busy, self.raises = True, handler.raises
            envelope.hold()
            self.task = kernel.start_task(result, self, self.context, self._task_ended)
        elif type(envelope) is Envelope and not (envelope.held or self.stash or self.stopping or self.mailbox):
            self.envelope = None  # there is nothing to finish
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
            if self.envelope is not None:
                self.envelope.answer(result)
        except Exception as error:
            self.fail(error)
        else:
            self._finish_handling()

    def _raised(self, error: BaseException, listed: Exceptions) -> None:
        if isinstance(error, listed) and not is_fatal(error) and self.envelope and self.envelope.refuse(error):
            self._finish_handling()
        else:
            self.fail(error)

    def _finish_handling(self) -> None:
        if self.envelope is not None:
            self.envelope.release()
        self.envelope = self.task = None
        if self.actor is None:  # its own handler brought it down
            return
        self.busy = False
        if self.stopping:
            self.stop()
        else:
            self._check_mailbox()

    def _check_mailbox(self) -> None:
        if self.mailbox:
            self.busy = True  # no newcomer may pass those that wait
            self.kernel.loop.call_soon(self._resume)

    def _resume(self) -> None:
        if self.task is None and self.actor is not None:
            self.kernel.current = self
            self.busy = False
            while self.mailbox and not self.kernel.closing:
                if not (envelope := self.mailbox.popleft()).withdrawn:
                    self.handle(envelope)
                    break

    def _unhandled(self, message: Any) -> Unhandled:
        name, known = stored_name(type(message)), ", ".join(map(stored_name, self.handlers.declared))
        fix = f"Add a method marked @on whose parameter is annotated {name}."
        if isinstance(message, type):
            fix = f"Send an instance, {message.__name__}(...), and not the class."
        return Unhandled(f"{self.path} has no handler for {name}; it handles {known or 'nothing'}. {fix}")

    def stash_message(self) -> None:
        if (envelope := self.envelope) is None:
            raise CallboardError(f"{self.path} has no message in hand to stash. Call stash() once, in a handler.")
        # A blank stays in hand in its place, so that this handler's return is no reply.
        blank = self.envelope = Envelope(self, None)
        blank.sender, blank.held, envelope.held = envelope.sender, envelope.held, False
        self.stash = self.stash or []
        self.stash.append(envelope)

    def unstash_messages(self) -> None:
        self._unstash()
        if self.envelope is None and not self.busy:
            self._check_mailbox()

    def _unstash(self) -> None:
        if self.stash:
            self.mailbox = deque([*self.stash, *(self.mailbox or ())])
            for envelope in self.stash:
                envelope.hold()
            self.stash = None

    # Timers.

    def set_timer(self, key: Hashable, message: object, delay: int | None, period: int | None) -> None:
        timer, self.timers = TimerEnvelope(self, key, message, delay, period), self.timers or {}
        if key in self.timers:
            self.timers[key].cancel()
        self.timers[key] = timer
        timer.hold()
        self.kernel.schedule(timer, delay)

    def cancel_timer(self, key: Hashable) -> None:
        if self.timers and key in self.timers:
            self.timers.pop(key).cancel()

    def _timer_fired(self, timer: TimerEnvelope, timers: dict[Hashable, TimerEnvelope]) -> None:
        if timers.get(timer.key) is timer:
            del timers[timer.key]
            if timer.period:
                # It stays on its beat. The beats that pass while the actor is busy are skipped, not piled up.
                late = (self.kernel.now - timer.time) % timer.period
                self.set_timer(timer.key, timer.recorded, timer.period - late, timer.period)

    # Failing, restarting and stopping.

    def is_alive(self) -> bool:
        """For a step of another owner, which a search must then try on both sides of this one's stop."""
        if self.kernel.explored:
            self.kernel.touch(Reads(life(self)))
        return self.alive

    def blocker(self) -> Task | None:
        return self.task

    def failed_error(self) -> ActorFailed:
        state = f"failed with {describe_error(self.error)}" if self.error else "has stopped"
        error = ActorFailed(f"{self.path} cannot answer: it {state}")
        error.__cause__ = self.error
        return error

    def fail(self, error: BaseException, origin: Owner | None = None) -> None:
        kernel, origin = self.kernel, origin or self
        self.record(stored.FAILURE, describe_error(error))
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
            if isinstance(self.parent, ActorCell):
                self.parent.fail(error, origin)
            else:
                kernel.fail(error, origin)

    def _restart(self, rule: Restart) -> bool:
        now, window = self.kernel.now, duration("within", rule.within)
        recent = tuple(time for time in self.restarts if window is None or now - time < window)
        if len(recent) >= rule.max_restarts:
            return False
        self.restarts = (*recent, now)
        handler = self.task
        self._clear()
        self._unstash()
        self.busy = True
        self.hold(1)
        pause = _pause(rule.backoff * 2.0 ** min(len(recent), 64), handler)
        self.task = self.kernel.start_task(pause, self, None, self._rebuild)
        return True

    def _rebuild(self, pause: Task) -> None:
        self.hold(-1)
        if pause is self.task and not self.kernel.closing:
            self.task, self.error, self.stopping = None, None, False
            self.record(stored.RESTART)
            try:
                self.build()
            except Exception as error:
                self.fail(error)
            else:
                self._resume()

    def _clear(self) -> None:
        """Ends all that belongs to this incarnation of the actor."""
        if self.kernel.explored:
            self.kernel.touch(self)
            self.kernel.touch(Reads((self, "children")))  # one that has gone might have been here still
        for child in reversed(list(self.children)) if self.children else ():
            child.stop()
        actor, envelope, self.actor, self.envelope, self.task = self.actor, self.envelope, None, None, None
        self.cancel_tasks()
        if envelope is not None:
            envelope.release()
            envelope.refuse(self.failed_error())
        if actor is not None and hasattr(actor, "on_stop"):
            kernel = self.kernel
            stopper, kernel.current = kernel.current, self
            try:
                actor.on_stop()
            except Exception as error:
                kernel.fail(error, self)
            kernel.current = stopper
        while self.timers:
            self.timers.popitem()[1].cancel()

    def stop_for(self, caller: Owner) -> None:
        if caller is self and self.envelope is not None:
            self.stopping = True  # once its handler has ended
        elif self.is_alive():
            self.cause = caller.cause
            self.stop()

    def stop(self) -> None:
        if not self.alive:
            return
        self.alive = False
        if self.kernel.explored:
            self.kernel.touch(Changes(life(self)))
            self.kernel.touch(Changes((self.parent, "children")))
        self._clear()
        super().stop()
        self.record(stored.STOP)
        for envelope in (*(self.stash or ()), *(self.mailbox or ())):
            envelope.discard("the run ended" if self.kernel.closing else "the actor has stopped")
        for envelope in self.delayed or ():
            envelope.release()
        self.constructor = self.stash = self.mailbox = self.waiting = self.delayed = None
        self.context = _NO_CONTEXT  # its own leads back to it, and would leave all of its work to the collector
        for watcher in self.watchers or ():
            self._notify(watcher)

    def add_watcher(self, watcher: "ActorCell") -> None:
        self.kernel.touch(self)
        if self.alive:
            self.watchers = self.watchers or {}
            self.watchers[watcher] = None
        else:
            self._notify(watcher)

    def remove_watcher(self, watcher: "ActorCell") -> None:
        self.kernel.touch(self)
        if self.alive and self.watchers:
            self.watchers.pop(watcher, None)

    def _notify(self, watcher: "ActorCell") -> None:
        if not self.kernel.closing and watcher.is_alive():
            envelope = Envelope(watcher, Stopped(self.ref, describe_error(self.error) if self.error else None))
            envelope.sender, envelope.cause = self, self.cause  # so that it follows the actor's last messages
            self.kernel.send(envelope)


@stored.restart_pause
async def _pause(seconds: float, handler: Task | None) -> None:
    if handler is not None:  # one message at a time holds across a restart too
        await asyncio.wait([handler])
    await asyncio.sleep(seconds)
