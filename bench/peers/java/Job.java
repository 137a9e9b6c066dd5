import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;

/** The part of job.go's job that Kafka needs. */
record Job(String task, boolean load, Input input, String file, int records, long limit, int loaded,
        int partitions, int churn, String dir, String scratch, String broker, int round, long sentMicros) {
    static final int KEY_BYTES = 16, NOISE_BYTES = 1024, RECORDS_PER_MILLI = 5;
    static final long FIRST_MILLIS = 1_700_000_000_000L;

    record Input(int records, int keys, int valueBytes) {}

    record Answer(Map<String, Double> sample, int written, List<Digest> found) {}

    /** The records of the file that Go wrote. An index past the last begins again at the first. */
    record Workload(ByteBuffer data, Input input) {
        byte[] key(int i) {
            return part(i, 0, KEY_BYTES);
        }

        byte[] value(int i) {
            return part(i, KEY_BYTES, input.valueBytes);
        }

        private byte[] part(int i, int from, int length) {
            byte[] part = new byte[length];
            data.get(i % input.records * (KEY_BYTES + input.valueBytes) + from, part);
            return part;
        }
    }

    Workload workload() throws IOException {
        try (FileChannel channel = FileChannel.open(Path.of(file))) {
            return new Workload(channel.map(FileChannel.MapMode.READ_ONLY, 0, channel.size()).load(), input);
        }
    }

    boolean timeUp(long beganNanos) {
        return limit > 0 && System.nanoTime() - beganNanos >= limit;
    }

    /** Topics are named after the directory whose lifetime they share. */
    String lasting(String name) {
        return Path.of(dir).getFileName() + "-" + name;
    }

    String passing(String name) {
        return Path.of(scratch).getFileName() + "-" + name;
    }
}
