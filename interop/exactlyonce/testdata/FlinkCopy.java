import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Comparator;
import java.util.Optional;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.Stream;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.MapFunction;
import org.apache.flink.api.common.serialization.SerializationSchema;
import org.apache.flink.api.common.serialization.SimpleStringSchema;
import org.apache.flink.api.common.state.CheckpointListener;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaRecordSerializationSchema;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.sink.TransactionNamingStrategy;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.core.execution.JobClient;
import org.apache.flink.runtime.state.FunctionInitializationContext;
import org.apache.flink.runtime.state.FunctionSnapshotContext;
import org.apache.flink.streaming.api.checkpoint.CheckpointedFunction;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/**
 * Copies the input with Flink's exactly-once sink, from the latest checkpoint on. It takes an address, a directory for
 * checkpoints and the sink's way to name transactions. trial_test.go describes its input and output.
 */
public final class FlinkCopy {
    private static final int USERS = 23;
    private static final AtomicLong holdFrom = new AtomicLong(Long.MAX_VALUE);
    private static final Semaphore released = new Semaphore(0);
    private static volatile Path checkpoints;

    public static void main(String[] args) throws Exception {
        checkpoints = Path.of(args[1]);
        StreamExecutionEnvironment flink = StreamExecutionEnvironment.createLocalEnvironment(2, settings());
        flink.fromSource(source(args[0]), WatermarkStrategy.noWatermarks(), "input").uid("input")
            .map(new Holder()).uid("holder")
            .sinkTo(sink(args[0], args[2])).uid("copies");
        JobClient job = flink.executeAsync();
        job.getJobExecutionResult().whenComplete((result, e) -> System.out.println("Failed: " + e));
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            holdFrom.set(Long.parseLong(line));
            input.readLine();
            released.release();
        }
    }

    private static Configuration settings() throws IOException {
        Configuration settings = new Configuration();
        for (String host : new String[] {
            "rest.address", "rest.bind-address", "jobmanager.rpc.address", "jobmanager.bind-host", "taskmanager.host", "taskmanager.bind-host",
        }) {
            settings.setString(host, "127.0.0.1");
        }
        settings.setString("rest.bind-port", "0");
        settings.setString("restart-strategy.type", "none"); // the job must outlive the server
        settings.setString("execution.checkpointing.interval", "300 ms");
        settings.setString("execution.checkpointing.dir", checkpoints.toUri().toString());
        settings.setString("execution.checkpointing.externalized-checkpoint-retention", "RETAIN_ON_CANCELLATION");
        try (Stream<Path> files = Files.walk(checkpoints)) {
            Optional<Path> latest = files.filter(file -> file.endsWith("_metadata")).map(Path::getParent)
                .max(Comparator.comparingLong(folder -> Long.parseLong(folder.getFileName().toString().substring("chk-".length()))));
            latest.ifPresent(folder -> settings.setString("execution.state-recovery.path", folder.toUri().toString()));
        }
        return settings;
    }

    private static KafkaSource<String> source(String address) {
        return KafkaSource.<String>builder()
            .setBootstrapServers(address)
            .setTopics("input")
            .setGroupId("application")
            .setValueOnlyDeserializer(new SimpleStringSchema())
            .build();
    }

    private static KafkaSink<String> sink(String address, String naming) {
        SerializationSchema<String> user = n -> ("user" + Long.parseLong(n) % USERS).getBytes(StandardCharsets.UTF_8);
        return KafkaSink.<String>builder()
            .setBootstrapServers(address)
            .setDeliveryGuarantee(DeliveryGuarantee.EXACTLY_ONCE)
            .setTransactionalIdPrefix("flink")
            .setTransactionNamingStrategy(TransactionNamingStrategy.valueOf(naming))
            .setRecordSerializer(KafkaRecordSerializationSchema.<String>builder()
                .setTopic("copies")
                .setKeySerializationSchema(user)
                .setValueSerializationSchema(new SimpleStringSchema())
                .build())
            .build();
    }

    /**
     * Holds between a checkpoint and the news of its completion. It shares a thread with the sink, whose transaction
     * therefore stays pre-committed.
     */
    public static final class Holder implements MapFunction<String, String>, CheckpointedFunction, CheckpointListener {
        private long latest = -1; // the last record since the last checkpoint
        private long preCommitted = -1; // a record that the next completion commits
        private long checkpoint;

        @Override
        public String map(String n) throws Exception {
            long from = holdFrom.get();
            if (preCommitted >= from && holdFrom.compareAndSet(from, Long.MAX_VALUE)) {
                while (!isComplete(checkpoint)) {
                    Thread.sleep(10);
                }
                System.out.println("Holding " + preCommitted);
                released.acquire();
            }
            latest = Long.parseLong(n);
            return n;
        }

        private static boolean isComplete(long checkpoint) throws IOException {
            try (Stream<Path> jobs = Files.list(checkpoints)) {
                return jobs.anyMatch(job -> Files.exists(job.resolve("chk-" + checkpoint).resolve("_metadata")));
            }
        }

        @Override
        public void snapshotState(FunctionSnapshotContext context) {
            checkpoint = context.getCheckpointId();
            preCommitted = latest;
            latest = -1;
        }

        @Override
        public void notifyCheckpointComplete(long completed) {
            if (completed >= checkpoint) {
                preCommitted = -1;
            }
        }

        @Override
        public void initializeState(FunctionInitializationContext context) {}
    }
}
