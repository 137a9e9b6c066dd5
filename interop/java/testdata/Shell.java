import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.apache.kafka.common.utils.internals.Exit;

/**
 * Runs one command for each line of its input, so that a test needs one JVM. Tabs separate the words. After a command's output
 * comes "status: " and a number. A client's command has an address, a topic, and then settings as name=value.
 */
public final class Shell {
    private static final Map<String, Member> members = new HashMap<>();

    public static void main(String[] args) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, UTF_8));
        for (String line; (line = input.readLine()) != null; ) {
            String[] words = line.split("\t");
            int status = 0;
            try {
                status = run(words[0], Arrays.copyOfRange(words, 1, words.length));
            } catch (Throwable e) {
                for (status = 1; e != null; e = e.getCause()) {
                    System.out.println(e);
                }
            }
            System.out.println("status: " + status);
        }
    }

    private static int run(String command, String[] args) throws Exception {
        switch (command) {
            case "produce" -> produce(args[1], settings(args));
            case "transact" -> transact(settings(args));
            case "read" -> read(args[1], settings(args));
            case "join" -> members.put(settings(args).getProperty("client.id"), new Member(args[1], settings(args)));
            case "assigned" -> System.out.println(members.get(args[0]).assigned);
            case "seen" -> System.out.print(members.get(args[0]).seen);
            case "leave" -> members.get(args[0]).leave();
            default -> {
                return tool(command, args);
            }
        }
        return 0;
    }

    /** Returns a tool's status. Where it would end the JVM, its thread stops for good, since tools catch whatever is thrown. */
    private static int tool(String main, String[] args) throws Exception {
        CompletableFuture<Integer> ended = new CompletableFuture<>();
        Exit.setExitProcedure((status, message) -> {
            ended.complete(status);
            new CompletableFuture<Void>().join();
        });
        Thread thread = new Thread(() -> {
            try {
                Class.forName(main).getMethod("main", String[].class).invoke(null, (Object) args);
                ended.complete(0);
            } catch (Throwable e) {
                ended.completeExceptionally(e);
            }
        });
        thread.setDaemon(true);
        thread.start();
        return ended.get();
    }

    private static Properties settings(String[] args) {
        Properties settings = new Properties();
        settings.put("bootstrap.servers", args[0]);
        for (int i = 2; i < args.length; i++) {
            String[] pair = args[i].split("=", 2);
            settings.put(pair[0], pair[1]);
        }
        return settings;
    }

    /** Sends every pair of a null, empty and other key and value, many times over, and prints them as they were acknowledged. */
    private static void produce(String topic, Properties settings) throws Exception {
        String[] forms = {null, "", "text that compresses, text that compresses"};
        List<ProducerRecord<String, String>> records = new ArrayList<>();
        List<Future<RecordMetadata>> receipts = new ArrayList<>();
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            for (int i = 0; i < 900; i++) {
                var record = new ProducerRecord<>(topic, null, 1_700_000_000_000L + i * 7 % 100, forms[i % 3], forms[i / 3 % 3]);
                if (i % 2 == 0) {
                    record.headers().add("null", null).add("", new byte[0]).add("n", ("" + i).getBytes(UTF_8)).add("n", null);
                }
                records.add(record);
                receipts.add(producer.send(record));
            }
        }
        for (int i = 0; i < records.size(); i++) {
            var record = records.get(i);
            RecordMetadata at = receipts.get(i).get();
            System.out.print(line(at.partition(), at.offset(), record.timestamp(), record.key(), record.value(), record.headers()));
        }
    }

    private static void transact(Properties settings) {
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            producer.initTransactions();
        }
    }

    /** Prints records until the consumer has come to the end of every partition. Closing it commits. */
    private static void read(String topic, Properties settings) {
        try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(List.of(topic));
            Map<TopicPartition, Long> ends = Map.of();
            while (ends.isEmpty() || ends.entrySet().stream().anyMatch(end -> consumer.position(end.getKey()) < end.getValue())) {
                consumer.poll(Duration.ofMillis(50)).forEach(record -> System.out.print(line(record)));
                if (ends.isEmpty()) {
                    ends = consumer.endOffsets(consumer.assignment());
                }
            }
        }
    }

    /** A consumer that polls in a thread of its own until it leaves. */
    private static final class Member {
        final StringBuffer seen = new StringBuffer();
        volatile int assigned;
        private volatile boolean leaving;
        private final Thread thread;

        Member(String topic, Properties settings) {
            thread = new Thread(() -> {
                try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
                    consumer.subscribe(List.of(topic));
                    while (!leaving) {
                        consumer.poll(Duration.ofMillis(50)).forEach(record -> seen.append(line(record)));
                        assigned = consumer.assignment().size();
                    }
                }
            });
            thread.start();
        }

        void leave() throws InterruptedException {
            leaving = true;
            thread.join();
        }
    }

    private static String line(ConsumerRecord<String, String> r) {
        return line(r.partition(), r.offset(), r.timestamp(), r.key(), r.value(), r.headers());
    }

    private static String line(int partition, long offset, long time, String key, String value, Iterable<Header> headers) {
        StringBuilder line = new StringBuilder(partition + "/" + offset + " " + time + " " + quote(key) + " " + quote(value));
        for (Header h : headers) {
            line.append(" " + quote(h.key()) + "=" + quote(h.value() == null ? null : new String(h.value(), UTF_8)));
        }
        return line + "\n";
    }

    private static String quote(String text) {
        return text == null ? "null" : '"' + text + '"';
    }
}
