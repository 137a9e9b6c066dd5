"""Produces or consumes with confluent-kafka: client.py produce|consume TOPIC NAME=VALUE...

Records come and go as lines of JSON, in the shape that kcat prints. SIGINT ends a consumer.
"""

import json
import signal
import sys

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer


def encode(text: str | None) -> bytes | None:
    return None if text is None else text.encode()


def decode(data: bytes | None) -> str | None:
    return None if data is None else data.decode()


def produce(topic: str, config: dict[str, str]) -> None:
    errors: list[KafkaError] = []

    def note(error: KafkaError | None, *_: object) -> None:
        if error is not None:
            errors.append(error)

    producer = Producer({**config, "error_cb": note})
    for line in sys.stdin:
        record = json.loads(line)
        flat = record["headers"] or []
        headers = [(name, encode(value)) for name, value in zip(flat[::2], flat[1::2])]
        producer.produce(topic, encode(record["payload"]), encode(record["key"]), headers=headers, on_delivery=note)
    while producer.flush(0.1) and not errors:
        pass
    if errors:
        raise KafkaException(errors[0])


def consume(topic: str, config: dict[str, str]) -> None:
    signals: list[int] = []
    signal.signal(signal.SIGINT, lambda number, _: signals.append(number))
    consumer = Consumer(config)
    consumer.subscribe([topic])
    while not signals:
        message = consumer.poll(0.1)
        if message is None:
            continue
        if message.error():
            raise KafkaException(message.error())
        record = {
            "partition": message.partition(),
            "offset": message.offset(),
            "key": decode(message.key()),
            "payload": decode(message.value()),
            "headers": [part for name, value in message.headers() or [] for part in (name, decode(value))],
        }
        print(json.dumps(record), flush=True)
    consumer.close()


if __name__ == "__main__":
    action, topic, *settings = sys.argv[1:]
    {"produce": produce, "consume": consume}[action](topic, dict(setting.split("=", 1) for setting in settings))
