"""Stops a random program, edits it and resumes it. A ledger outside the run is the judge."""

import asyncio
import json
import re
from collections import Counter
from itertools import count
from random import Random

import httpx2
import openai
from support.deploy_programs import ORDERS, agrees, edited, needs_approval, new_program, requests
from support.followers import Follower

from callboard.actors import Agent, External, Model, Price, tool
from callboard.runtime import Journal, ResumeError, current_effect, effect, live, question, rehearse, replay

MODELS = ("ask_", "model_call", "external")
TOPIC = re.compile(r"s\d+-[A-Z]\d(?:\.\d)?")


class Crash(BaseException):
    pass


class World:
    """All that is outside the run. It ends the process at its `fuse`th chance."""

    def __init__(self):
        self.acts, self.model_calls, self.said = [], [], {}  # acts are (topic, effect, key)
        self.fuse, self.cut, self.refused_at = None, None, {}
        transport = httpx2.MockTransport(self.complete)
        self.client = openai.AsyncOpenAI(
            api_key="none", base_url="http://127.0.0.1/v1", http_client=httpx2.AsyncClient(transport=transport)
        )

    async def chance(self, topic):
        await asyncio.sleep(0)
        if self.fuse is not None:
            self.fuse -= 1
            if self.fuse < 0:
                self.fuse, self.cut = None, topic
                raise Crash

    async def act(self, name, topic, repeatable):
        """A repeatable act goes to a service that knows its keys."""
        await self.chance(topic)
        entry = topic, name, current_effect().key
        if not (repeatable and entry in self.acts):
            self.acts.append(entry)
        await self.chance(topic)
        return f"did {topic}"

    async def think(self, text):
        self.model_calls.append(topic := TOPIC.search(text)[0])
        await self.chance(topic)
        return f"about {topic}"

    async def complete(self, request):
        messages = json.loads(request.content)["messages"]
        answer = await self.think(messages[1]["content"])
        call = {"name": "refund", "arguments": json.dumps({"topic": answer.split()[1]})}
        calls = [{"id": f"c{len(self.model_calls)}", "type": "function", "function": call}]
        done = messages[-1]["role"] == "tool"
        message = {"role": "assistant", **({"content": answer} if done else {"tool_calls": calls})}
        choice = {"index": 0, "message": message, "finish_reason": "stop" if done else "tool_calls"}
        return httpx2.Response(200, json={"choices": [choice]})

    def answer(self, asked):
        topic = TOPIC.search(asked.text)[0]
        if asked.effect is None:
            if not agrees(topic):  # a deploy may add an approval for what has been done
                self.refused_at.setdefault(topic, len(self.acts))
            return self.said.setdefault(topic, agrees(topic))
        return any(it[:2] == (topic, asked.effect) for it in self.acts) and {"result": f"did {topic}"}


def build(program, world):
    """The program as a function, which gives each topic with what came back for it."""

    def act(name, repeatable):
        async def body(topic: str) -> str:
            return await world.act(name, topic, repeatable)

        return effect(name=name, repeatable=repeatable)(body)

    async def think(wording: int, topic: str) -> str:
        return await world.think(topic)

    async def check(topic: str) -> bool:
        await world.act("check", topic, True)
        return agrees(topic)

    async def flaky(topic: str) -> str:
        if current_effect().attempt == 1:
            raise ValueError
        return await world.act("flaky", topic, True)

    async def stream(topic: str) -> str:
        for n in range(3):
            current_effect().emit(f"{topic}.{n}")
            await asyncio.sleep(0.001)
            await world.chance(topic)
        return await world.act("stream", topic, True)

    async def do(step, order, got):
        topic, kind, name = f"{step.label}-{order}", step.kind, f"{step.kind}_{step.name}"
        if kind == "act":
            got.append((topic, await act(name, not step.flag)(topic)))
        elif kind == "flaky":
            try:
                got.append((topic, await effect(name=name, retries=int(step.flag), backoff=0)(flaky)(topic)))
            except ValueError:
                got.append((topic, await act("act_instead", False)(topic)))
        elif kind == "ask":
            options = {"identity": lambda wording, topic: topic}
            got.append((topic, await effect(name=name, model_call=True, **options)(think)(step.wording, topic)))
        elif kind in ("agent", "external"):
            model = Model(f"openai:m{step.wording // 2}", client=world.client, price=Price(1, 1))
            tools = [tool(act("refund", False), name="refund", approval=step.flag)] * (kind == "agent")
            policy = model if kind == "agent" else External(world.think)
            outcome = await Agent(step.name, policy, instructions=f"Wording {step.wording}.", tools=tools)(topic)
            got.append((topic, outcome.answer))
        elif kind == "stream":
            chunks, tasks = [], []

            def on_chunk(chunk):
                chunks.append(chunk)
                tasks.extend(asyncio.ensure_future(act("act_chunk", False)(chunk)) for _ in range(step.flag))

            got.append((topic, await effect(name=name)(stream).stream(on_chunk, topic)))
            got.extend(zip(chunks, await asyncio.gather(*tasks), strict=False))
            got.append((topic, f"whole {topic}" if chunks == [f"{topic}.{n}" for n in range(3)] else str(chunks)))
        elif kind == "sleep":
            await asyncio.sleep(0.002)
        elif kind == "parallel":
            await asyncio.gather(*(do(inner, order, got) for inner in step.body))
        else:
            if kind == "check" or (kind == "guard" and needs_approval(step, order)):
                yes = await (effect(name=name)(check)(topic) if kind == "check" else question(f"{topic}?", bool))
                got.append((topic, f"right {topic}" if yes == agrees(topic) else str(yes)))
                if not yes:
                    return
            for each in step.orders or [order]:
                for inner in step.body:
                    await do(inner, each, got)

    async def main() -> list[tuple[str, str]]:
        await do(program, ORDERS[-1], got := [])
        return got

    return main


class Case:
    def __init__(self, seed, journal):
        self.random, self.world, self.journal, self.id = Random(seed), World(), journal, f"run-{seed}"
        self.follower = Follower(journal, self.id)
        self.old = self.new = new_program(self.random)
        self.edits, labels = [], count(100)
        for _ in range(self.random.choice([1, 1, 1, 2, 3])):
            edit, self.new = edited(self.random, self.new, labels)
            self.edits.append(edit)

    def answers(self):
        return {asked.id: self.world.answer(asked) for asked in self.journal.run(self.id).questions}

    async def go(self, main, answers=None):
        """None after a crash."""
        self.before = list(self.world.acts)
        try:
            return await live(main, journal=self.journal, run_id=self.id, answers=answers)
        except Crash:
            return None
        finally:
            self.follower.look()

    async def finish(self, main, answers):
        for _ in range(200):
            if (run := await self.go(main, answers)) and run.status == "done":
                return run
            answers = self.answers()
        raise AssertionError("It never ends.")

    async def stop(self):
        """Runs the old code until it crashes or waits. False if it ended first."""
        main, answers = build(self.old, self.world), None
        self.world.fuse = self.random.randrange(4 * len(requests(self.old)) + 1) // self.random.choice([1, 2, 3])
        while (run := await self.go(main, answers)) and run.status == "waiting" and self.random.random() < 0.6:
            answers = self.answers()
        self.world.fuse = None
        return run is None or run.status == "waiting"

    def recording(self):
        """The recorded requests, and those of them that are still open."""
        events = self.journal.transcript(self.id)
        ended = {it.data["id"] for it in events.filter("result")}
        effects = [(it.actor, it.data) for it in events.filter("effect")]
        made = {(who, it["name"], TOPIC.search(str(it["arguments"]))[0], it["id"] in ended) for who, it in effects}
        return {it[:3] for it in made}, {it[:3] for it in made if not it[3]}

    def must_resume(self, recorded, still_open):
        """Whether the rules plainly allow the edit: all is reached, or acts are left out with none added ahead."""
        if "retries" in self.edits:  # that depends on how far the act had come
            return ""
        wanted = requests(self.new)
        missing = {it for it in recorded - wanted.keys() if not it[1].startswith(MODELS)}
        if not missing:
            return "reached"
        added = [before for it, before in wanted.items() if it not in recorded and not it[1].startswith(MODELS)]
        answered = any(name == "question" and topic in self.world.said for _, name, topic in missing)
        twins = {it[1:] for it in missing} & {it[1:] for it in wanted}
        end = {it for it in still_open if it[1] == "question" or (it[2] == self.world.cut and it[1] != "model_call")}
        moved = any(wanted[it] & end for it in recorded & wanted.keys())  # then the end is no longer the end
        return "left out" if not (answered or twins or moved) and all(before & end for before in added) else ""

    async def play(self):
        """Gives what became of the case, or raises AssertionError."""
        world, random = self.world, self.random
        if not await self.stop():
            return "ended first"
        recorded, still_open = self.recording()
        stopped, calls = self.journal.transcript(self.id), len(world.model_calls)
        main, answers = build(self.new, world), self.answers() if random.random() < 0.7 else None
        verdict = rehearse(self.journal, main, run_id=self.id)[0].status
        assert (self.journal.transcript(self.id), len(world.model_calls)) == (stopped, calls), (
            "The check did something."
        )
        allowed, acts = self.must_resume(recorded, still_open), list(world.acts)
        world.fuse = random.randrange(8) if random.random() < 0.3 else None
        try:
            run, fate = await self.finish(main, answers), f"resumed ({allowed or 'in doubt'})"
            assert verdict != "refused", "The check refuses what a resume does not."
            missed = {it[2] for it in requests(self.new) if not it[1].startswith((*MODELS, "question"))}
            assert not missed - {it[0] for it in world.acts}, "An act was never done."
        except ResumeError as error:
            assert not (allowed and self.must_resume(recorded, still_open)), f"The rules allow it, but: {error}"
            done = [it[0] for it in world.acts[len(self.before) :]]
            assert all(topic in str(error) for topic in done[:1]), f"It did {done}, but says: {error}"
            assert not (done and "Nothing was done" in str(error)), f"It did {done}, but says: {error}"
            if self.journal.transcript(self.id) != stopped:  # only a new bool's real value can part it from its way
                bools = {it[2] for it in requests(self.new) if it not in recorded and it[1].startswith(("check", "q"))}
                is_twin = "which the new code left out" in str(error)  # that is found past the recording's end
                assert is_twin or not all(map(agrees, bools)), f"It went on before it was refused: {error}"
                self.judge(None)
                return "stopped on its way"
            assert world.acts == acts, f"A refused rehearsal acted: {error}"
            assert verdict != "resumes" or answers, f"The check passes what a resume refuses: {error}"
            main, fate = build(self.old, world), "refused"
            run = await self.finish(main, answers)
        if set(self.edits) == {"reword"}:
            thought = {it[2] for it in recorded - still_open if it[1].startswith(("ask", "external"))}
            assert not thought & set(world.model_calls[calls:]), "A reworded call was paid for again."
        self.judge(run)
        assert replay(self.journal.transcript(self.id), main).result == run.result
        return fate

    def judge(self, run):
        acts = self.world.acts
        # Nothing can tell an act that has another name, and has moved past the recording's end, from a new one.
        unknowable = "reorder" in self.edits and not {"rename", "retries"}.isdisjoint(self.edits)
        times = Counter(it[:2] + it[2:] * (it[1] == "stream") if unknowable else it[0] for it in acts)
        assert max(times.values(), default=1) == 1, f"An act was done twice: {acts}"
        assert len({it[2] for it in acts}) == len(acts), f"Two acts had one key: {acts}"
        for topic, since in self.world.refused_at.items():
            assert topic not in [it[0] for it in acts[since:]], f"It did what a person refused: {acts}"
        for topic, result in run.result if run else ():
            assert result.endswith(f" {topic}"), f"{topic} was given {result!r}."


def soak(folder, seeds):
    """Counts what became of the cases, and gives the faults by seed."""
    fates, faults = Counter(), {}

    async def play_all():
        with Journal(folder / "deploys.db").kept_open() as journal:
            for seed in seeds:
                case = Case(seed, journal)
                try:
                    fates[await case.play()] += 1
                except Exception as fault:
                    faults[seed] = f"{case.edits}: {type(fault).__name__}: {fault}"
                journal.delete(case.id)

    asyncio.run(play_all())
    return fates, faults
