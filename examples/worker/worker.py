"""A worker that handles one message from RabbitMQ and exits."""

import asyncio
import json
import os
import signal
import sys

import aiormq


async def handle(body):
    """Your work goes here. It must not block the event loop, which sends the heartbeats."""
    task = json.loads(body)
    print("started", task["name"], flush=True)
    await asyncio.sleep(task["seconds"])
    print("finished", task["name"], flush=True)


async def work_once(channel):
    message = await channel.basic_get(os.environ["QUEUE"], no_ack=False)
    if message.delivery_tag is None:
        print("the queue is empty")
        return 0
    work = asyncio.create_task(handle(message.body))
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, work.cancel)
    try:
        await work
    except asyncio.CancelledError:
        await channel.basic_nack(message.delivery_tag, requeue=True)
        return 128 + signal.SIGTERM
    except Exception:
        # The queue counts each rejection, and dead-letters the message at its limit.
        await channel.basic_reject(message.delivery_tag, requeue=True)
        raise
    await channel.basic_ack(message.delivery_tag)
    return 0


async def main():
    connection = await aiormq.connect(os.environ["AMQP_URL"])
    channel = await connection.channel()
    try:
        return await work_once(channel)
    finally:
        # The broker confirms this, so it has the acknowledgement before the process ends.
        await channel.close()
        await connection.close()


if __name__ == "__main__":
    # A container's first process ignores SIGTERM unless it has a handler.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    sys.exit(asyncio.run(main()))
