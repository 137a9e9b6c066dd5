// Produces or consumes with KafkaJS: kafkajs.js produce|consume TOPIC SETTINGS
//
// The settings are JSON. Records come and go as lines of JSON, in the shape that kcat prints.
// SIGINT ends a consumer.

const fs = require("node:fs");
const { once } = require("node:events");
const { Kafka, CompressionTypes } = require("kafkajs");

console.info = console.log = console.error; // KafkaJS logs there, and the standard output is for records

function connect(settings) {
  const config = { brokers: [settings.address] };
  if (settings.mechanism) {
    config.ssl = { ca: fs.readFileSync(settings.caFile) };
    config.sasl = { mechanism: settings.mechanism, username: settings.user, password: settings.password };
  }
  return new Kafka(config);
}

function toMessage(line) {
  const record = JSON.parse(line);
  const flat = record.headers ?? [];
  const headers = {};
  for (let i = 0; i < flat.length; i += 2) {
    (headers[flat[i]] ??= []).push(flat[i + 1]);
  }
  return { key: record.key, value: record.payload, headers };
}

function toLine(partition, message) {
  const text = (bytes) => bytes?.toString() ?? null;
  const headers = Object.entries(message.headers).flatMap(([name, values]) => [values].flat().flatMap((v) => [name, text(v)]));
  return JSON.stringify({ partition, offset: Number(message.offset), key: text(message.key), payload: text(message.value), headers });
}

async function produce(topic, settings) {
  const messages = fs.readFileSync(0, "utf8").trim().split("\n").map(toMessage);
  const compression = settings.compression === "gzip" ? CompressionTypes.GZIP : undefined;
  const producer = connect(settings).producer();
  await producer.connect();
  await producer.send({ topic, messages, compression });
  await producer.disconnect();
}

async function consume(topic, settings) {
  const interrupted = once(process, "SIGINT");
  const consumer = connect(settings).consumer({ groupId: settings.group });
  consumer.on(consumer.events.CRASH, ({ payload }) => fail(payload.error));
  await consumer.connect();
  await consumer.subscribe({ topics: [topic], fromBeginning: settings.fromStart });
  await consumer.run({ eachMessage: async ({ partition, message }) => process.stdout.write(toLine(partition, message) + "\n") });
  await interrupted;
  await consumer.disconnect();
}

function fail(error) {
  console.error(error);
  process.exit(1);
}

const [action, topic, settings] = process.argv.slice(2);
({ produce, consume })[action](topic, JSON.parse(settings)).catch(fail);
