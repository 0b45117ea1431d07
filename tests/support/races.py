"""Ten classic message-passing bugs. Each passes in the default order, and has a fixed twin."""

from collections import deque

from attrs import frozen

from callboard.actors import Actor, Ask, Ref, on, sender, settle, spawn


@frozen
class Go:
    pass


@frozen
class Hop:
    left: int


class Later(Actor):
    """Sends a message after some steps of its own."""

    def __init__(self, hops, target, message):
        self.target, self.message = target, message
        self.ref.tell(Hop(hops))

    @on
    def hop(self, message: Hop):
        if message.left > 1:
            self.ref.tell(Hop(message.left - 1))
        else:
            self.target.tell(self.message)


@frozen
class Write:
    pass


@frozen
class Flush:
    pass


class Writer(Actor):
    written = False

    @on
    def write(self, message: Write):
        self.written = True

    @on
    def flush(self, message: Flush):
        assert self.written, "flushed too early"


class Closer(Actor):
    def __init__(self, writer):
        self.writer = writer

    @on
    def done(self, message: Go):
        self.writer.tell(Flush())


async def write_after_flush(fixed):
    writer = spawn(Writer)
    closer = spawn(Closer, writer)
    await writer.ask(Write()) if fixed else writer.tell(Write())
    closer.tell(Go())
    await settle()


@frozen
class Config:
    pass


class Worker(Actor):
    def __init__(self, fixed, ran):
        self.fixed, self.ran, self.configured = fixed, ran, False

    @on
    def config(self, message: Config):
        self.configured = True
        self.unstash()

    @on
    def go(self, message: Go):
        if self.configured:
            self.ran.append(True)
        elif self.fixed:
            self.stash()


async def dropped_go(fixed):
    worker = spawn(Worker, fixed, ran := [])
    spawn(Later, 1, worker, Config(), name="configurer")
    spawn(Later, 1, worker, Go(), name="starter")
    await settle()
    assert ran, "the worker never ran"


@frozen
class Short:
    pass


@frozen
class Long:
    pass


class Sink(Actor):
    def __init__(self, fixed):
        self.fixed, self.ready = fixed, False

    @on
    def short(self, message: Short):
        self.ready = True
        self.unstash()

    @on
    def long(self, message: Long):
        if self.fixed and not self.ready:
            return self.stash()
        assert self.ready, "the long chain came first"


async def long_chain(fixed):
    sink = spawn(Sink, fixed)
    spawn(Later, 40, sink, Long(), name="long")
    spawn(Later, 1, sink, Short(), name="short")
    await settle()


@frozen
class Count:
    change: int


class Boss(Actor):
    open = 1

    @on
    def count(self, message: Count):
        assert self.open, "mail came after the count reached 0"
        self.open += message.change


class Helper(Actor):
    def __init__(self, fixed, boss, other=None):
        self.fixed, self.boss, self.other = fixed, boss, other

    @on
    async def go(self, message: Go):
        if self.other:
            await self.boss.ask(Count(1)) if self.fixed else self.boss.tell(Count(1))
            self.other.tell(Go())
        self.boss.tell(Count(-1))


async def early_finish(fixed):
    boss = spawn(Boss)
    spawn(Helper, fixed, boss, spawn(Helper, fixed, boss, name="second"), name="first").tell(Go())
    await settle()


@frozen
class Charge:
    order: str


@frozen
class Charged:
    pass


class Bank(Actor):
    def __init__(self, fixed):
        self.fixed, self.charges = fixed, []

    @on
    def charge(self, message: Charge):
        if not (self.fixed and message.order in self.charges):
            self.charges.append(message.order)
        assert len(self.charges) == 1, "charged twice"
        sender().tell(Charged())


class Client(Actor):
    def __init__(self, bank):
        self.bank = bank

    @on
    def go(self, message: Go):
        self.bank.tell(Charge("A17"))
        self.set_timer("resend", Go(), 5)

    @on
    def charged(self, message: Charged):
        self.cancel_timer("resend")


async def charged_twice(fixed):
    spawn(Client, spawn(Bank, fixed)).tell(Go())
    await settle()


@frozen
class Canvass:
    pass


@frozen
class Vote:
    granted: bool


class Follower(Actor):
    def __init__(self, grants):
        self.grants = grants

    @on
    def canvass(self, message: Canvass):
        sender().tell(Vote(self.grants))


class Candidate(Actor):
    def __init__(self, fixed, followers):
        self.fixed, self.silent, self.votes = fixed, followers, []

    @on
    def go(self, message: Go):
        for follower in self.silent:
            follower.tell(Canvass())
        if self.silent:
            self.set_timer("again", Go(), 2)

    @on
    def vote(self, message: Vote):
        self.silent = [follower for follower in self.silent if follower != sender()]
        if message.granted and not (self.fixed and sender() in self.votes):
            self.votes.append(sender())
        assert len(self.votes) < 2, "one follower elected it"


async def double_vote(fixed):
    spawn(Candidate, fixed, [spawn(Follower, grants) for grants in (True, False, False)]).tell(Go())
    await settle()


@frozen
class Read(Ask[int]):
    pass


@frozen
class Put(Ask[bool]):
    value: int
    expected: int | None


class Store(Actor):
    value = 0

    @on
    def read(self, message: Read):
        return self.value

    @on
    def put(self, message: Put):
        if fresh := message.expected in (None, self.value):
            self.value = message.value
        return fresh


class Adder(Actor):
    def __init__(self, fixed, store):
        self.fixed, self.store = fixed, store

    @on
    async def go(self, message: Go):
        while True:
            value = await self.store.ask(Read())
            if await self.store.ask(Put(value + 1, value if self.fixed else None)):
                return


async def lost_update(fixed):
    store = spawn(Store)
    spawn(Adder, fixed, store, name="a").tell(Go())
    spawn(Later, 4, spawn(Adder, fixed, store, name="b"), Go())
    await settle()
    assert await store.ask(Read()) == 2, "an update was lost"


@frozen
class Call:
    peer: Ref


class Peer(Actor):
    def __init__(self, fixed):
        self.fixed = fixed

    @on
    async def call(self, message: Call):
        message.peer.tell(Read()) if self.fixed else await message.peer.ask(Read())

    @on
    def read(self, message: Read):
        return 0


async def ask_cycle(fixed):
    a, b = spawn(Peer, fixed, name="a"), spawn(Peer, fixed, name="b")
    a.tell(Call(b))
    spawn(Later, 3, b, Call(a))
    await settle()


@frozen
class Init:
    pass


@frozen
class Command:
    pass


class Node(Actor):
    def __init__(self, fixed):
        self.fixed, self.leader, self.log = fixed, False, None

    @on
    def elected(self, message: Go):
        self.leader = True
        self.init(Init()) if self.fixed else self.ref.tell(Init())

    @on
    def init(self, message: Init):
        self.log = []

    @on
    def command(self, message: Command):
        assert not self.leader or self.log is not None, "a command came before the set-up"


async def late_setup(fixed):
    node = spawn(Node, fixed)
    node.tell(Go())
    spawn(Later, 3, node, Command(), name="client")
    await settle()


@frozen
class Take:
    pass


@frozen
class Granted:
    pass


@frozen
class Release:
    pass


class Fork(Actor):
    def __init__(self):
        self.queue = deque()

    @on
    def take(self, message: Take):
        self.queue.append(sender())
        if len(self.queue) == 1:
            sender().tell(Granted())

    @on
    def release(self, message: Release):
        self.queue.popleft()
        if self.queue:
            self.queue[0].tell(Granted())


class Philosopher(Actor):
    def __init__(self, forks, fed):
        self.forks, self.fed, self.held = forks, fed, 0

    @on
    def go(self, message: Go):
        self.forks[0].tell(Take())

    @on
    def granted(self, message: Granted):
        self.held += 1
        if self.held == 1:
            return self.forks[1].tell(Take())
        self.fed.append(self.ref.name)
        for fork in self.forks:
            fork.tell(Release())


async def philosophers(fixed):
    forks, fed = [spawn(Fork) for _ in range(3)], []
    for seat in range(3):
        pair = [seat, (seat + 1) % 3]
        philosopher = spawn(Philosopher, [forks[i] for i in (sorted(pair) if fixed else pair)], fed)
        spawn(Later, 1 + 3 * seat, philosopher, Go())
    await settle()
    assert len(fed) == 3, "not all ate"


@frozen
class Race:
    program: object
    depth: int
    faults: tuple = ()


RACES = {
    "write after flush": Race(write_after_flush, 1),
    "dropped go": Race(dropped_go, 1),
    "long chain": Race(long_chain, 1),
    "early finish": Race(early_finish, 1),
    "charged twice": Race(charged_twice, 1, ("late",)),
    "double vote": Race(double_vote, 1, ("late",)),
    "lost update": Race(lost_update, 2),
    "ask cycle": Race(ask_cycle, 2),
    "late set-up": Race(late_setup, 2),
    "three philosophers": Race(philosophers, 3),
}


class Bystander(Actor):
    @on
    def hop(self, message: Hop):
        if message.left:
            sender().tell(Hop(message.left - 1))

    @on
    def call(self, message: Call):
        message.peer.tell(Hop(20))


async def race(name, fixed=False, busy=False):
    """With `busy`, five pairs of bystanders send each other over a hundred messages meanwhile."""
    for _ in range(5 * busy):
        spawn(Bystander).tell(Call(spawn(Bystander)))
    await RACES[name].program(fixed)
