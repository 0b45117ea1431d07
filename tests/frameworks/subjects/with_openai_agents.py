"""The OpenAI Agents SDK, on Responses."""

from agents import Agent, OpenAIProvider, RunConfig, Runner, function_tool
from openai import APIConnectionError, AsyncOpenAI

PROTOCOL = "openai-responses"
CUT_STREAM = APIConnectionError


def build(setup):
    client = AsyncOpenAI(base_url=f"{setup.url}/v1", api_key=setup.key)
    config = RunConfig(model="gpt-4.1", model_provider=OpenAIProvider(openai_client=client))
    billing = Agent("billing", instructions="You settle bills.", tools=list(map(function_tool, setup.billing_tools)))
    front = Agent(
        "front",
        instructions="You handle orders.",
        tools=list(map(function_tool, setup.tools)),
        handoffs=[billing] if setup.billing_tools else [],
    )

    async def desk(task: str) -> str:
        if not setup.stream:
            return (await Runner.run(front, task, run_config=config)).final_output
        result = Runner.run_streamed(front, task, run_config=config)
        async for _ in result.stream_events():
            pass
        return result.final_output

    return desk
