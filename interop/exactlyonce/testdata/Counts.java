import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.Properties;
import java.util.concurrent.Semaphore;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.errors.StreamsUncaughtExceptionHandler.StreamThreadExceptionResponse;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.KGroupedStream;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.TimeWindows;

/**
 * Copies the input, and counts its words in all and by the second, with Kafka Streams. It takes an address, a directory
 * and a guarantee. trial_test.go describes its input and output.
 */
public final class Counts {
    private static final int WORDS = 17;
    private static final Semaphore released = new Semaphore(0);
    private static volatile long holdFrom = Long.MAX_VALUE;
    private static volatile boolean zombie;

    public static void main(String[] args) throws Exception {
        KafkaStreams streams = new KafkaStreams(topology(), settings(args[0], args[1], args[2]));
        streams.setUncaughtExceptionHandler(e -> {
            e.printStackTrace();
            System.out.println("Failed: " + e);
            return StreamThreadExceptionResponse.SHUTDOWN_CLIENT;
        });
        streams.setStateListener((now, before) -> {
            if (zombie && now == KafkaStreams.State.REBALANCING) {
                System.out.println("Refused: it has lost its tasks");
            }
        });
        streams.start();
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            holdFrom = Long.parseLong(line);
            zombie = "commit and exit".equals(input.readLine());
            released.release();
        }
    }

    private static Topology topology() {
        StreamsBuilder builder = new StreamsBuilder();
        KStream<String, String> input = builder.stream("input");
        input.to("copies");
        input.foreach((user, n) -> holdIfAsked(n));
        KGroupedStream<String, String> words = input.groupBy((user, n) -> "word" + Long.parseLong(n) % WORDS, Grouped.as("words"));
        words.count(Materialized.as("totals")).toStream().mapValues(count -> count.toString()).to("counts");
        words.windowedBy(TimeWindows.ofSizeAndGrace(Duration.ofSeconds(1), Duration.ofDays(1)))
            .count(Materialized.as("seconds"))
            .toStream((word, count) -> word.key() + "@" + word.window().start())
            .mapValues(count -> count.toString())
            .to("windows");
        return builder.build();
    }

    private static void holdIfAsked(String sent) {
        if (Long.parseLong(sent) >= holdFrom) {
            holdFrom = Long.MAX_VALUE;
            System.out.println("Holding " + sent);
            released.acquireUninterruptibly();
        }
    }

    private static Properties settings(String address, String directory, String guarantee) {
        Properties settings = new Properties();
        settings.put("application.id", "application");
        settings.put("bootstrap.servers", address);
        settings.put("state.dir", directory);
        settings.put("processing.guarantee", guarantee);
        settings.put("default.key.serde", Serdes.StringSerde.class);
        settings.put("default.value.serde", Serdes.StringSerde.class);
        settings.put("statestore.cache.max.bytes", 0); // so that every count is written
        // The rest only save time, or have the repartition topic trimmed within the test.
        settings.put("commit.interval.ms", 100);
        settings.put("repartition.purge.interval.ms", 1000);
        settings.put("session.timeout.ms", 3000);
        settings.put("heartbeat.interval.ms", 200);
        settings.put("reconnect.backoff.max.ms", 200);
        return settings;
    }
}
