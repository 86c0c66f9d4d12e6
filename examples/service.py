"""A small asyncio service with Margrave on its request path. It speaks lines of JSON over TCP.

python examples/service.py penguins@prod --port 8000

Each line that it gets is one row, such as {"island": "Dream", "bill_length_mm": 39.5, ...}. The
server is MARGRAVE_SERVER, and its token is MARGRAVE_TOKEN.
"""

import argparse
import asyncio
import json
from contextlib import closing, suppress
from functools import partial

import margrave as mg

# A caller on a request path would rather have a quick failure than a late answer.
DEADLINE_SECONDS = 2.0


async def answer(model: mg.aio.Model, line: bytes) -> dict[str, object]:
    try:
        prediction = await model.classify([json.loads(line)], timeout=DEADLINE_SECONDS)
    except ValueError as error:
        # Bad JSON, or mg.InvalidInput.
        return {"error": str(error), "retry": False}
    except (mg.Unavailable, mg.DeadlineExceeded):
        return {"error": "the classifier is unavailable", "retry": True}
    return {"label": prediction.labels.tolist()[0], "version": prediction.version}


async def converse(
    model: mg.aio.Model, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    with closing(writer), suppress(ConnectionError):
        async for line in reader:
            writer.write(json.dumps(await answer(model, line)).encode() + b"\n")
            await writer.drain()


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a reference; when its alias moves, the service follows")
    parser.add_argument("--port", type=int, default=8000)
    arguments = parser.parse_args()

    # One client and one model serve every request.
    async with mg.aio.connect() as client:
        model = await client.model(arguments.model)
        server = await asyncio.start_server(partial(converse, model), "127.0.0.1", arguments.port)
        print("listening on port", server.sockets[0].getsockname()[1], flush=True)
        await server.serve_forever()


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        asyncio.run(main())
