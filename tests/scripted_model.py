"""A model on loopback, in the wire formats of the four harnesses."""

import json
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def new_id(prefix):
    """A call that came with an id that the hook has admitted would be the same call."""
    return f"{prefix}_{uuid.uuid4().hex}"


def anthropic_events(call):
    block = {"type": "text", "text": ""}
    delta = {"type": "text_delta", "text": "done"}
    if call:
        block = {"type": "tool_use", "id": new_id("toolu"), "name": call["name"], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call["args"])}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": new_id("msg"), "type": "message", "role": "assistant", "model": "mock"}
    return [
        {"type": "message_start", "message": {**message, "content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use" if call else "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    ]


def responses_events(call):
    item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "done"}]}
    if call:
        item = {"type": "function_call", "call_id": new_id("call"), "arguments": json.dumps(call["args"])}
        item.update({key: call[key] for key in ("name", "namespace") if key in call})
    return [
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": "resp_01"}},
    ]


def gemini_events(call):
    part = {"functionCall": call} if call else {"text": "done"}
    return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]


def chat_events(call):
    delta = {"role": "assistant", "content": "done"}
    if call:
        function = {"name": call["name"], "arguments": json.dumps(call["args"])}
        delta = {
            "role": "assistant",
            "tool_calls": [{"index": 0, "id": new_id("call"), "type": "function", "function": function}],
        }
    choice = {"index": 0, "delta": delta, "finish_reason": "tool_calls" if call else "stop"}
    return [{"id": "chat_01", "object": "chat.completion.chunk", "created": 0, "model": "mock", "choices": [choice]}]


ROUTES = {
    "/v1/messages": anthropic_events,
    "/v1/responses": responses_events,
    ":streamGenerateContent": gemini_events,
    "/v1/chat/completions": chat_events,
}


def tool_results(node):
    """Every tool result in a request body, in any of the four wire formats."""
    if isinstance(node, list):
        for child in node:
            yield from tool_results(child)
    elif isinstance(node, dict):
        if node.get("type") == "tool_result" or node.get("role") == "tool":
            yield node.get("content", "")
        elif node.get("type") == "function_call_output":
            yield node["output"]
        elif "functionResponse" in node:
            yield node["functionResponse"]["response"]
        else:
            yield from tool_results(list(node.values()))


def text_of(result):
    if isinstance(result, list):
        return "\n".join(map(text_of, result))
    if isinstance(result, dict):
        return text_of(next((result[k] for k in ("text", "error", "output") if k in result), json.dumps(result)))
    return str(result)


class Model(ThreadingHTTPServer):
    """Makes the tool call that it finds in the stage's file `call`, once, and writes the result to the file `saw`."""

    def __init__(self, stage):
        super().__init__(("127.0.0.1", 0), Handler)
        self.stage = stage
        self.results_before = None  # While a call is out: how many results the conversation held before it.

    def next_call(self, request):
        results, script = list(tool_results(request)), self.stage / "call"
        if self.results_before is not None and len(results) > self.results_before:
            self.results_before = None
            (self.stage / "saw.new").write_text(text_of(results[-1]))
            (self.stage / "saw.new").replace(self.stage / "saw")
        if not (request.get("tools") and script.exists()):  # A request without tools is for a title or the like.
            return None
        call, self.results_before = json.loads(script.read_text()), len(results)
        script.unlink()
        return call


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        events = next((f for end, f in ROUTES.items() if self.path.split("?")[0].endswith(end)), None)
        if events is None:
            self.send_error(404)
            return
        call = self.server.next_call(json.loads(body))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in events(call):
            label = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{label}data: {json.dumps(event)}\n\n".encode())
        if events is chat_events:
            self.wfile.write(b"data: [DONE]\n\n")

    def log_message(self, *_):
        pass
