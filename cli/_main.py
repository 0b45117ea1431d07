"""The `callboard` command. A subcommand's module is imported only when it is used, so that help is quick."""

import importlib

import click

# Each module holds a click command with the subcommand's name.
_COMMANDS = {
    "grid": ("._grid", "Settle a map of cell actors, and draw the paths to its station."),
    "view": ("._view", "Write one HTML file that explains a run, or compares two."),
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = getattr(importlib.import_module(_COMMANDS[cmd_name][0], __package__), cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in _COMMANDS.items()])


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="callboard")
def main() -> None:
    """Run, check and look into teams of agents."""
