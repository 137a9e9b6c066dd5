import static java.nio.charset.StandardCharsets.UTF_8;

import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import java.util.function.BiConsumer;
import java.util.stream.IntStream;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.Callback;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** A job's work with the producer, the consumer and the admin client. */
final class Topics implements AutoCloseable {
    private final Job job;
    private final Admin admin;
    private volatile Exception refusal;
    private final Callback onAcknowledged = (metadata, e) -> {
        if (e != null) {
            refusal = e;
        }
    };

    Topics(Job job) {
        this.job = job;
        admin = Admin.create(Map.of("bootstrap.servers", job.broker()));
    }

    Job.Answer append() throws Exception {
        String topic = create(job.passing("events"));
        Job.Answer answer = write(topic, job.records(), false);
        deleteAll(topic);
        return answer;
    }

    Job.Answer load() throws Exception {
        if (job.task().equals("join")) {
            String profiles = create(job.lasting("profiles"));
            try (var producer = producer()) {
                for (int user = 0; user < job.input().keys(); user++) {
                    String key = "user-%011d".formatted(user);
                    byte[] profile = ("profile-" + key).getBytes(UTF_8);
                    producer.send(new ProducerRecord<>(profiles, null, Job.FIRST_MILLIS - 1, key.getBytes(UTF_8), profile), onAcknowledged);
                }
            }
        }
        return write(create(job.lasting("events")), job.records(), true);
    }

    /** Times the writing of the workload's first records, with their event times if stamped. */
    Job.Answer write(String topic, int records, boolean stamped) throws Exception {
        Job.Workload w = job.workload();
        int written = 0;
        Map<String, Double> sample;
        try (var producer = producer()) {
            producer.partitionsFor(topic);
            long began = System.nanoTime();
            for (; written < records && (written % 1024 != 0 || !job.timeUp(began)); written++) {
                Long millis = stamped ? Long.valueOf(Job.FIRST_MILLIS + written / Job.RECORDS_PER_MILLI) : null;
                producer.send(new ProducerRecord<>(topic, null, millis, w.key(written), w.value(written)), onAcknowledged);
            }
            producer.flush();
            sample = rate(written, began);
        }
        if (refusal != null) {
            throw refusal;
        }
        long kept = ends(topic).values().stream().mapToLong(end -> end).sum();
        return new Job.Answer(sample, written, List.of(Digest.ofCount(kept)));
    }

    Job.Answer replay() {
        var found = new ArrayList<Digest>();
        String topic = job.lasting("events");
        try (var consumer = consumer("read_uncommitted")) {
            var ends = consumer.endOffsets(partitions(topic));
            int read = 0;
            long began = System.nanoTime();
            for (; read < job.records() && !job.timeUp(began); read += job.loaded()) {
                Digest pass = new Digest();
                read(consumer, ends, pass::add);
                found.add(pass);
            }
            return new Job.Answer(rate(read, began), 0, found);
        }
    }

    static Map<String, Double> rate(int records, long beganNanos) {
        double seconds = (System.nanoTime() - beganNanos) / 1e9;
        return new HashMap<>(Map.of("records/s", records / seconds, "s", seconds));
    }

    /** Reads all that transactions have committed to a topic. */
    void readCommitted(String topic, BiConsumer<byte[], byte[]> visit) {
        try (var consumer = consumer("read_committed")) {
            read(consumer, ends(topic), visit);
        }
    }

    private static void read(KafkaConsumer<byte[], byte[]> consumer, Map<TopicPartition, Long> ends, BiConsumer<byte[], byte[]> visit) {
        consumer.assign(ends.keySet());
        ends.keySet().forEach(p -> consumer.seek(p, 0));
        while (ends.entrySet().stream().anyMatch(end -> consumer.position(end.getKey()) < end.getValue())) {
            for (var record : consumer.poll(Duration.ofMillis(100))) {
                visit.accept(record.key(), record.value());
            }
        }
    }

    Map<TopicPartition, Long> ends(String topic) {
        try (var consumer = consumer("read_uncommitted")) {
            return consumer.endOffsets(partitions(topic));
        }
    }

    /** Says whether a group has committed all of the given offsets. */
    boolean hasCommitted(String group, Map<TopicPartition, Long> ends) throws ExecutionException, InterruptedException {
        var committed = admin.listConsumerGroupOffsets(group).partitionsToOffsetAndMetadata().get();
        return ends.entrySet().stream().allMatch(end -> {
            var at = committed.get(end.getKey());
            return (at == null ? 0 : at.offset()) >= end.getValue();
        });
    }

    String create(String topic) throws ExecutionException, InterruptedException {
        admin.createTopics(List.of(new NewTopic(topic, job.partitions(), (short) 1))).all().get();
        ends(topic); // waits until every partition has its leader
        return topic;
    }

    void deleteAll(String prefix) throws ExecutionException, InterruptedException {
        admin.deleteTopics(admin.listTopics().names().get().stream().filter(name -> name.startsWith(prefix)).toList()).all().get();
    }

    private List<TopicPartition> partitions(String topic) {
        return IntStream.range(0, job.partitions()).mapToObj(p -> new TopicPartition(topic, p)).toList();
    }

    private KafkaProducer<byte[], byte[]> producer() {
        return new KafkaProducer<>(Map.of(
                "bootstrap.servers", job.broker(),
                "acks", "all",
                "batch.size", 256 << 10,
                "linger.ms", 50,
                "buffer.memory", 64 << 20,
                "max.request.size", 4 << 20,
                "send.buffer.bytes", -1,
                "compression.type", job.input().valueBytes() == Job.NOISE_BYTES ? "none" : "lz4"),
                new ByteArraySerializer(), new ByteArraySerializer());
    }

    private KafkaConsumer<byte[], byte[]> consumer(String isolation) {
        return new KafkaConsumer<>(Map.of(
                "bootstrap.servers", job.broker(),
                "isolation.level", isolation,
                "max.poll.records", 10_000,
                // A fetch that waits at a partition's end holds up the next, and Close.
                "fetch.max.wait.ms", 20,
                "receive.buffer.bytes", -1),
                new ByteArrayDeserializer(), new ByteArrayDeserializer());
    }

    @Override
    public void close() {
        admin.close();
    }
}
