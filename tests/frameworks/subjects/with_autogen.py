"""An AutoGen AgentChat swarm, on Chat Completions."""

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.conditions import TextMessageTermination
from autogen_agentchat.teams import Swarm
from autogen_ext.models.openai import OpenAIChatCompletionClient

MODEL = "gpt-4.1-2025-04-14"
PROTOCOL = "openai"
CUT_STREAM = RuntimeError  # a team raises this for any error of an agent's


def build(setup):
    usage = {"stream_options": {"include_usage": True}} if setup.stream else {}
    client = OpenAIChatCompletionClient(model=MODEL, base_url=f"{setup.url}/v1", api_key=setup.key, **usage)

    async def desk(task: str) -> str:
        def agent(name, instructions, tools, handoffs=None):
            return AssistantAgent(
                name,
                client,
                system_message=instructions,
                tools=list(tools),
                handoffs=handoffs,
                model_client_stream=setup.stream,
                max_tool_iterations=10,
            )

        agents = [agent("front", "You handle orders.", setup.tools, ["billing"] if setup.billing_tools else None)]
        if setup.billing_tools:
            agents.append(agent("billing", "You settle bills.", setup.billing_tools))
        team = Swarm(agents, termination_condition=TextMessageTermination(agents[-1].name))
        if not setup.stream:
            return (await team.run(task=task)).messages[-1].content
        *_, result = [message async for message in team.run_stream(task=task)]
        return result.messages[-1].content

    return desk
