"""The tools of MCP servers."""

from ._tools import MCPTools

__all__ = ["MCPTools"]
