"""The Model Context Protocol server behind `ir-engine mcp`. It calls only the public API."""
