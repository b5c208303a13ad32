"""The least that uvicorn can do for a request: read its body, and answer a constant."""

import socket

import uvicorn

HEADERS = [(b"content-type", b"application/json"), (b"content-length", b"2")]


async def app(scope, receive, send):
    while (await receive()).get("more_body"):
        pass
    await send({"type": "http.response.start", "status": 201, "headers": HEADERS})
    await send({"type": "http.response.body", "body": b"{}"})


if __name__ == "__main__":
    listener = socket.create_server(("127.0.0.1", 0), backlog=2048)
    print(f"Serving on http://127.0.0.1:{listener.getsockname()[1]} a constant", flush=True)
    quiet = {"access_log": False, "log_config": None, "server_header": False}
    config = uvicorn.Config(app, lifespan="off", ws="none", proxy_headers=False, **quiet)
    uvicorn.Server(config).run([listener])
