"""Produces or consumes with kafka-python or aiokafka: stock.py LIBRARY produce|consume TOPIC SETTINGS

The settings are JSON. Records come and go as lines of JSON, in the shape that kcat prints.
SIGINT ends a consumer. Each function imports its own library, since that is most of a run's time.
"""

import asyncio
import json
import logging
import os
import signal
import ssl
import sys
from collections.abc import Iterator
from typing import Any

Options = dict[str, Any]

interrupts: list[int] = []


def encode(text: str | None) -> bytes | None:
    return None if text is None else text.encode()


def decode(data: bytes | None) -> str | None:
    return None if data is None else data.decode()


def options_for(action: str, settings: Options) -> Options:
    """Returns the arguments of a producer or a consumer, which both libraries name alike."""
    options = {"bootstrap_servers": settings["address"]}
    if "mechanism" in settings:
        options["security_protocol"] = "SASL_SSL"
        options["ssl_context"] = ssl.create_default_context(cafile=settings["caFile"])
        options["sasl_mechanism"] = settings["mechanism"]
        options["sasl_plain_username"] = settings["user"]
        options["sasl_plain_password"] = settings["password"]
    if action == "consume":
        options["group_id"] = settings["group"]
    if settings.get("fromStart"):
        options["auto_offset_reset"] = "earliest"
    if settings.get("compression") == "gzip":
        options["compression_type"] = "gzip"
    return options


def read_records() -> Iterator[Options]:
    for line in sys.stdin:
        record = json.loads(line)
        flat = record["headers"] or []
        headers = [(name, encode(value)) for name, value in zip(flat[::2], flat[1::2])]
        yield {"key": encode(record["key"]), "value": encode(record["payload"]), "headers": headers}


def print_records(by_partition: dict[Any, list[Any]]) -> None:
    for messages in by_partition.values():
        for message in messages:
            record = {
                "partition": message.partition,
                "offset": message.offset,
                "key": decode(message.key),
                "payload": decode(message.value),
                "headers": [part for name, value in message.headers for part in (name, decode(value))],
            }
            print(json.dumps(record), flush=True)


class ExitWhenRefused(logging.StreamHandler):
    """kafka-python only logs a refused login, and goes on trying for 30 s."""

    def emit(self, record: logging.LogRecord) -> None:
        super().emit(record)
        if "SaslAuthenticationFailed" in record.getMessage():
            os._exit(1)


def produce(topic: str, options: Options) -> None:
    from kafka import KafkaProducer

    producer = KafkaProducer(**options)
    for sent in [producer.send(topic, **record) for record in read_records()]:
        sent.get()
    producer.close()


def consume(topic: str, options: Options) -> None:
    from kafka import KafkaConsumer

    consumer = KafkaConsumer(topic, **options)
    # Without this it may join twice, and it forgets a second join that ends between two polls.
    consumer.partitions_for_topic(topic)
    while not interrupts:
        print_records(consumer.poll(timeout_ms=200))
    consumer.close()


async def produce_async(topic: str, options: Options) -> None:
    from aiokafka import AIOKafkaProducer

    async with AIOKafkaProducer(**options) as producer:
        await asyncio.gather(*[await producer.send(topic, **record) for record in read_records()])


async def consume_async(topic: str, options: Options) -> None:
    from aiokafka import AIOKafkaConsumer

    async with AIOKafkaConsumer(topic, **options) as consumer:
        while not interrupts:
            print_records(await consumer.getmany(timeout_ms=200))


if __name__ == "__main__":
    library, action, topic, settings = sys.argv[1:]
    logging.getLogger("kafka").addHandler(ExitWhenRefused())
    options = options_for(action, json.loads(settings))
    if action == "consume":
        signal.signal(signal.SIGINT, lambda number, _: interrupts.append(number))
    if library == "aiokafka":
        asyncio.run({"produce": produce_async, "consume": consume_async}[action](topic, options))
    else:
        {"produce": produce, "consume": consume}[action](topic, options)
