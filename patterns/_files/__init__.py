"""Teams, scripts and tables from files."""

from ._keys import team_file_schema
from ._problems import Problem, TeamFileError, TeamFileWarning
from ._route_tables import read_route_table
from ._rows import Row, read_rows
from ._scripts import parse_script, read_script
from ._team_file import TeamFile, load_team

__all__ = [
    "Problem",
    "Row",
    "TeamFile",
    "TeamFileError",
    "TeamFileWarning",
    "load_team",
    "parse_script",
    "read_route_table",
    "read_rows",
    "read_script",
    "team_file_schema",
]
