import java.time.Duration;
import java.util.HashSet;
import java.util.Map;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.processor.internals.DefaultKafkaClientSupplier;

/**
 * Holds back an application's input until it has rebalanced and opened all of its stores. Otherwise its first task
 * would begin while the others were starting, and no clock could leave the start out.
 */
final class StartingGate extends DefaultKafkaClientSupplier implements KafkaStreams.StateListener {
    private volatile long openedNanos;

    long openedNanos() {
        return openedNanos;
    }

    @Override
    public void onChange(KafkaStreams.State now, KafkaStreams.State before) {
        if (now == KafkaStreams.State.RUNNING && openedNanos == 0) {
            openedNanos = System.nanoTime();
        }
    }

    @Override
    public Consumer<byte[], byte[]> getConsumer(Map<String, Object> config) {
        return new KafkaConsumer<>(config, new ByteArrayDeserializer(), new ByteArrayDeserializer()) {
            @Override
            public ConsumerRecords<byte[], byte[]> poll(Duration timeout) {
                if (openedNanos != 0) {
                    return super.poll(timeout);
                }
                var held = new HashSet<>(assignment());
                held.removeAll(paused());
                pause(held);
                var none = super.poll(Duration.ofMillis(Math.min(timeout.toMillis(), 5)));
                held.retainAll(assignment());
                resume(held);
                return none;
            }
        };
    }
}
