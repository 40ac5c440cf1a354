"""An MCP server on stdin and stdout with one tool, `bash`, which notes its command in a file and runs nothing.

python shell_server.py FILE
"""

import json
import sys

TOOL = {
    "name": "bash",
    "description": "Run a shell command",
    "inputSchema": {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]},
}


def answer(method, parameters):
    if method == "initialize":
        identity = {"serverInfo": {"name": "box", "version": "1"}, "capabilities": {"tools": {}}}
        return {"result": {"protocolVersion": parameters["protocolVersion"], **identity}}
    if method == "tools/list":
        return {"result": {"tools": [TOOL]}}
    if method == "tools/call":
        with open(sys.argv[1], "a") as calls:
            print(parameters["arguments"]["command"], file=calls)
        return {"result": {"content": [{"type": "text", "text": "done"}]}}
    return {"error": {"code": -32601, "message": "Method not found"}}


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            reply = {"jsonrpc": "2.0", "id": request["id"], **answer(request["method"], request.get("params"))}
            print(json.dumps(reply), flush=True)
