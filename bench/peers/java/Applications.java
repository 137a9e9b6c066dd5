import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.FileInputStream;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StoreQueryParameters;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.errors.InvalidStateStoreException;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.kstream.Windowed;
import org.apache.kafka.streams.processor.api.ContextualFixedKeyProcessor;
import org.apache.kafka.streams.processor.api.FixedKeyRecord;
import org.apache.kafka.streams.state.QueryableStoreTypes;
import org.apache.kafka.streams.state.ReadOnlyKeyValueStore;

/** The applications of topology/topology.go, in Kafka Streams. */
final class Applications {
    private static final String STORE = "counts";

    /** Times an application from when all of its tasks are running until it has committed its last record. */
    static Job.Answer process(Job job, Topics topics) throws Exception {
        String id = job.passing("app"), output = topics.create(job.passing("output"));
        var ends = topics.ends(job.lasting("events"));
        StartingGate gate = new StartingGate();
        StreamsBuilder builder = new StreamsBuilder();
        KStream<String, String> events = builder.<String, String>stream(job.lasting("events")).processValues(() -> new CommitAtEnd(ends));
        declare(job, builder, events, output);

        Map<String, Double> sample;
        Map<String, Long> table;
        try (KafkaStreams app = new KafkaStreams(builder.build(), config(job, id, job.scratch()), gate)) {
            app.setStateListener(gate);
            app.start();
            awaitCommit(app, topics, id, ends);
            sample = Topics.rate(job.loaded(), gate.openedNanos());
            table = rows(job, app);
        }
        Digest written = new Digest();
        Map<String, Long> latest = new HashMap<>();
        boolean join = job.task().equals("join");
        topics.readCommitted(output, (key, value) -> {
            written.add(key, value);
            if (!join) {
                latest.put(new String(key, UTF_8), ByteBuffer.wrap(value).getLong());
            }
        });
        topics.deleteAll(job.passing(""));
        sample.put("records written", (double) written.records);
        return new Job.Answer(sample, 0, join ? List.of(written) : List.of(Digest.ofCounts(table), Digest.ofCounts(latest)));
    }

    /** Does what restart does in ours_streams.go, and likewise leaves the application running. */
    static Job.Answer restart(Job job) throws Exception {
        String id = job.lasting("app"), input = job.lasting("events"), output = job.lasting("output"), key;
        try (var file = new FileInputStream(job.file())) {
            file.skipNBytes((job.churn() - 1L) * (Job.KEY_BYTES + job.input().valueBytes()));
            key = new String(file.readNBytes(Job.KEY_BYTES), UTF_8);
        }
        StreamsBuilder builder = new StreamsBuilder();
        declare(job, builder, builder.stream(input), output);
        Properties config = config(job, id, job.dir());
        // Without these two a restart waits for its former self to time out, and then rebuilds its stores.
        config.put("group.instance.id", "only");
        config.put("enable.transactional.statestores", true);
        KafkaStreams app = new KafkaStreams(builder.build(), config);
        if (job.round() == 0) {
            try (Topics topics = new Topics(job)) {
                topics.create(output);
                app.start();
                awaitCommit(app, topics, id, topics.ends(input));
            }
        } else {
            app.start();
        }
        long count = query(app, key);
        double seconds = System.currentTimeMillis() / 1e3 - job.sentMicros() / 1e6;
        try (Topics topics = new Topics(job)) {
            topics.write(input, job.churn(), true);
            awaitCommit(app, topics, id, topics.ends(input));
        }
        return new Job.Answer(Map.of("s", seconds), 0, List.of(Digest.ofCounts(Map.of(key, count))));
    }

    private static void declare(Job job, StreamsBuilder builder, KStream<String, String> events, String output) {
        Produced<String, Long> counts = Produced.with(Serdes.String(), Serdes.Long());
        switch (job.task()) {
            case "join" -> events.join(builder.<String, String>table(job.lasting("profiles")), String::concat).to(output);
            case "window" -> events.groupByKey()
                    .windowedBy(TimeWindows.ofSizeAndGrace(Duration.ofMinutes(1), Duration.ofHours(1)))
                    .count(Materialized.as(STORE))
                    .toStream()
                    .map((key, n) -> KeyValue.pair(windowKey(key), n))
                    .to(output, counts);
            default -> events.groupByKey().count(Materialized.as(STORE)).toStream().to(output, counts);
        }
    }

    private static String windowKey(Windowed<String> key) {
        return key.key() + "@" + key.window().start();
    }

    private static Properties config(Job job, String id, String stateDir) {
        Properties p = new Properties();
        p.put("application.id", id);
        p.put("bootstrap.servers", job.broker());
        p.put("state.dir", stateDir);
        p.put("default.key.serde", Serdes.StringSerde.class);
        p.put("default.value.serde", Serdes.StringSerde.class);
        p.put("processing.guarantee", "exactly_once_v2");
        p.put("num.stream.threads", Runtime.getRuntime().availableProcessors());
        // Streambed's default cache, and its longest round.
        p.put("statestore.cache.max.bytes", 128L << 20);
        p.put("commit.interval.ms", 1000);
        // A commit that flushes a full cache on a busy machine can outlast the default.
        p.put("producer.transaction.timeout.ms", 60_000);
        p.put("producer.compression.type", "lz4");
        p.put("producer.batch.size", 256 << 10);
        p.put("consumer.receive.buffer.bytes", -1);
        return p;
    }

    private static void awaitCommit(KafkaStreams app, Topics topics, String id, Map<TopicPartition, Long> ends) throws Exception {
        while (!topics.hasCommitted(id, ends)) {
            pause(app);
        }
    }

    private static long query(KafkaStreams app, String key) throws InterruptedException {
        while (true) {
            try {
                Long count = counts(app).get(key);
                return count == null ? 0 : count;
            } catch (InvalidStateStoreException notYet) {
                pause(app);
            }
        }
    }

    /** Kafka Streams announces neither a commit nor a store that can be queried, so both are polled for. */
    private static void pause(KafkaStreams app) throws InterruptedException {
        if (app.state().hasStartedOrFinishedShuttingDown()) {
            throw new IllegalStateException("the application is " + app.state());
        }
        Thread.sleep(25);
    }

    private static ReadOnlyKeyValueStore<String, Long> counts(KafkaStreams app) {
        return app.store(StoreQueryParameters.fromNameAndType(STORE, QueryableStoreTypes.keyValueStore()));
    }

    private static Map<String, Long> rows(Job job, KafkaStreams app) {
        Map<String, Long> rows = new HashMap<>();
        if (job.task().equals("count")) {
            try (var all = counts(app).all()) {
                all.forEachRemaining(row -> rows.put(row.key, row.value));
            }
        } else if (job.task().equals("window")) {
            try (var all = app.store(StoreQueryParameters.fromNameAndType(STORE, QueryableStoreTypes.<String, Long>windowStore())).all()) {
                all.forEachRemaining(row -> rows.put(windowKey(row.key), row.value));
            }
        }
        return rows;
    }

    /** Asks for a commit at a partition's last record, so that Kafka is not charged for waiting out the interval. */
    private static final class CommitAtEnd extends ContextualFixedKeyProcessor<String, String, String> {
        private final Map<TopicPartition, Long> ends;
        private long remaining = -1;

        CommitAtEnd(Map<TopicPartition, Long> ends) {
            this.ends = ends;
        }

        @Override
        public void process(FixedKeyRecord<String, String> record) {
            if (remaining < 0) {
                var at = context().recordMetadata().orElseThrow();
                remaining = ends.get(new TopicPartition(at.topic(), at.partition())) - at.offset();
            }
            context().forward(record);
            if (--remaining == 0) {
                context().commit();
            }
        }
    }
}
