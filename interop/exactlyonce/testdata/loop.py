"""Copies the input with confluent-kafka, a transaction for each poll.

It takes an address, a transactional id, a group protocol and a guarantee. trial_test.go describes its input and output.
"""

import queue
import sys
import threading

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, Producer, TopicPartition

USERS, PARTITIONS = 23, 4

address, transactional_id, protocol, guarantee = sys.argv[1:]
common = {
    "bootstrap.servers": address,
    # Otherwise send_offsets_to_transaction can wait for ever on a broker that librdkafka dropped while all were down.
    "metadata.recovery.strategy": "none",
    "reconnect.backoff.max.ms": 200,
    "retry.backoff.max.ms": 200,
    "log_level": 2,
}


class Holder:
    """Follows the trial's orders to hold a transaction."""

    def __init__(self):
        self.lines = queue.SimpleQueue()
        self.start = None
        threading.Thread(target=lambda: [self.lines.put(line.strip()) for line in sys.stdin], daemon=True).start()

    def hold_if_asked(self, sent):
        """Returns the line that let the worker go on, if it held."""
        if not self.lines.empty():
            self.start = int(self.lines.get())
        if self.start is None or int(sent.value()) < self.start:
            return None
        self.start = None
        return self.hold(sent)

    def hold(self, sent):
        print("Holding", int(sent.value()))
        return self.lines.get()


def new_consumer():
    settings = {"group.id": "application", "group.protocol": protocol, "auto.offset.reset": "earliest", "enable.auto.commit": False}
    if protocol == "classic":
        settings |= {"session.timeout.ms": 1500, "heartbeat.interval.ms": 200}
    return Consumer(common | settings | {"fetch.error.backoff.ms": 100})


def polls(consumer):
    """Yields lists of records, without those of partitions that were taken away while a list was filled."""
    records = []

    def forget(_, partitions):
        gone = {p.partition for p in partitions}
        records[:] = [r for r in records if r.partition() not in gone]

    def announce(_, partitions):
        if len({p.partition for p in consumer.assignment() + partitions}) == PARTITIONS:
            print("Has all partitions")

    consumer.subscribe(["input"], on_assign=announce, on_revoke=forget)
    while True:
        while len(records) < 500 and (record := consumer.poll(0 if records else 0.1)) is not None:
            if not record.error():
                records.append(record)
        if records:
            yield records
            records.clear()


def send(producer, records):
    for r in records:
        producer.produce("copies", r.value(), r.key(), int(r.value()) % USERS % PARTITIONS)
    producer.flush()


def retrying(call, *args):
    while True:
        try:
            return call(*args)
        except KafkaException as e:
            if not e.args[0].retriable():
                raise


def committed(consumer):
    """Goes on polling while another worker's offsets are pending, or this one could not take part in a rebalance."""
    while True:
        try:
            return consumer.committed(consumer.assignment(), timeout=2)
        except KafkaException as e:
            if e.args[0].code() not in (KafkaError._TIMED_OUT, KafkaError.UNSTABLE_OFFSET_COMMIT):
                raise
            consumer.poll(0)


def rewind(consumer):
    for p in committed(consumer):
        consumer.seek(TopicPartition(p.topic, p.partition, p.offset if p.offset >= 0 else OFFSET_BEGINNING))


def exactly_once(holder):
    producer = Producer(common | {"transactional.id": transactional_id, "transaction.timeout.ms": 600_000})
    retrying(producer.init_transactions)
    consumer = new_consumer()
    for records in polls(consumer):
        # A zombie commits as the member that it was when it read the records.
        member = consumer.consumer_group_metadata()
        offsets = {r.partition(): TopicPartition("input", r.partition(), r.offset() + 1) for r in records}
        last = False
        producer.begin_transaction()
        try:
            send(producer, records)
            order = holder.hold_if_asked(records[-1])
            last = order == "commit and exit"
            try:
                retrying(producer.send_offsets_to_transaction, list(offsets.values()), member)
            finally:
                if order == "send offsets and hold":
                    holder.hold(records[-1])
            retrying(producer.commit_transaction)
        except KafkaException as e:
            if e.args[0].txn_requires_abort():
                abort(producer, last)
            elif not last:
                raise
            if last:
                print("Refused:", e.args[0].str())
                return
            rewind(consumer)
        if last:
            raise RuntimeError("the zombie committed")


def abort(producer, may_be_fenced):
    try:
        retrying(producer.abort_transaction)
    except KafkaException as e:
        if not (may_be_fenced and e.args[0].fatal()):
            raise


def at_least_once(holder):
    producer = Producer(common | {"enable.idempotence": True})
    consumer = new_consumer()
    for records in polls(consumer):
        send(producer, records)
        holder.hold_if_asked(records[-1])
        try:
            consumer.commit(asynchronous=False)
        except KafkaException as e:  # as in a rebalance, after which the records come again
            print("Not committed:", e)


try:
    {"exactly-once": exactly_once, "at-least-once": at_least_once}[guarantee](Holder())
except Exception as e:
    print("Failed:", repr(e))
    raise
