import java.util.HashMap;
import java.util.Map;
import java.util.PrimitiveIterator;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Semaphore;

/** What the sources and the sink of the running query share with Main. They are all in one JVM. */
final class Run {
    static volatile Run current;

    final boolean warmUp;
    /** Holds the input back until the clock runs. */
    final CountDownLatch started = new CountDownLatch(1);
    /** Has a permit for each bid that q12's results have counted. */
    final Semaphore counted = new Semaphore(0);
    final Queue<ChecksumTable.Writer> writers = new ConcurrentLinkedQueue<>();

    private Run(boolean warmUp) {
        this.warmUp = warmUp;
    }

    static Run begin(boolean warmUp) {
        current = new Run(warmUp);
        return current;
    }

    /** Sums up the results of a job that has ended, as nexmark_checksum.go does. */
    Map<String, Long> digest() {
        long records = 0;
        long sum = 0;
        for (ChecksumTable.Writer writer : writers) {
            Map<Long, Long> latest = new HashMap<>();
            for (PrimitiveIterator.OfLong updates = writer.updates.build().iterator(); updates.hasNext(); ) {
                latest.put(updates.nextLong(), updates.nextLong());
            }
            latest.values().removeIf(hash -> hash == ChecksumTable.DELETED);
            records += writer.records + latest.size();
            sum += writer.sum + latest.values().stream().mapToLong(Long::longValue).sum();
        }
        return Map.of("Records", records, "Sum", sum);
    }
}
