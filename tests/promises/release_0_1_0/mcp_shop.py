from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("shop", log_level="CRITICAL")


@server.tool()
def stock(item: str) -> int:
    """How many are left."""
    if item != "tea":
        raise ToolError(f"There is no {item}.")
    return 3


if __name__ == "__main__":
    server.run()
