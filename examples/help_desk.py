"""A team from help_desk.yml, run under help_desk.script.yml, and what a mistake in the file looks like."""

from pathlib import Path

from callboard.patterns import TeamFile, TeamFileError, read_script
from callboard.runtime import simulate

HERE = Path(__file__).parent


def find_order(order: str) -> str:
    """Says what was paid for an order."""
    return f"{order}: $40, charged twice."


def main() -> None:
    file = TeamFile.read(HERE / "help_desk.yml")
    script = read_script(HERE / "help_desk.script.yml", agents=file.agents)
    run = simulate(file.build(policies=script, variables={"shop": "a bookshop"}), "I paid twice for order A17.")
    for turn in run.transcript.turns():
        print(f"{turn.agent}: {turn.reply}")
    print(f"\n{run.result.stop} after {run.result.usage.turns} turns, for ${run.result.usage.usd}\n")

    try:
        TeamFile.parse(file.text.replace("critique-", "critic-").replace("writer: clerk", "writer: clark"))
    except TeamFileError as error:
        print(error)


if __name__ == "__main__":
    main()
