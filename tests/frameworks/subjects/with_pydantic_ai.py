"""Pydantic AI, on Responses unless told otherwise."""

from pydantic_ai import Agent, AgentRunResultEvent, ToolOutput
from pydantic_ai.exceptions import ModelConnectionError
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

PROTOCOL = "openai-responses"
CUT_STREAM = ModelConnectionError


def build(setup, model=None):
    model = model or OpenAIResponsesModel("gpt-4.1", provider=OpenAIProvider(f"{setup.url}/v1", setup.key))
    billing = Agent(model, instructions="You settle bills.", tools=setup.billing_tools)

    async def run(agent, task):
        if not setup.stream:
            return (await agent.run(task)).output
        async with agent.run_stream_events(task) as events:
            async for event in events:
                if isinstance(event, AgentRunResultEvent):
                    output = event.result.output
        return output

    async def hand_over() -> str:
        """Hands the customer over to billing."""
        return await run(billing, "Settle the bill.")

    outputs = [str, ToolOutput(hand_over, name="transfer_to_billing")] if setup.billing_tools else str
    front = Agent(model, instructions="You handle orders.", tools=setup.tools, output_type=outputs)

    async def desk(task: str) -> str:
        return await run(front, task)

    return desk
