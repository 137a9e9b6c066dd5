import java.io.Writer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Properties;
import kafka.server.KafkaConfig;
import kafka.server.KafkaRaftServer;
import kafka.tools.StorageTool;
import org.apache.kafka.common.Uuid;
import org.apache.kafka.common.utils.Time;

/** One KRaft node that is both broker and controller. */
final class Broker {
    /** Returns once the broker serves. The job has its address and the controller's, with a comma between. */
    static void start(Job job) throws Exception {
        String[] addresses = job.broker().split(",");
        Properties p = new Properties();
        p.put("process.roles", "broker,controller");
        p.put("node.id", "1");
        p.put("listeners", "PLAINTEXT://" + addresses[0] + ",CONTROLLER://" + addresses[1]);
        p.put("controller.listener.names", "CONTROLLER");
        p.put("controller.quorum.voters", "1@" + addresses[1]);
        p.put("log.dirs", Path.of(job.dir(), "log").toString());
        p.put("auto.create.topics.enable", "false");
        p.put("offsets.topic.replication.factor", "1");
        p.put("offsets.topic.num.partitions", "4");
        p.put("transaction.state.log.replication.factor", "1");
        p.put("transaction.state.log.min.isr", "1");
        p.put("transaction.state.log.num.partitions", "4");
        p.put("socket.send.buffer.bytes", "-1");
        p.put("socket.receive.buffer.bytes", "-1");
        // Long enough for all of an application's threads to join one rebalance.
        p.put("group.initial.rebalance.delay.ms", "500");
        // The input's timestamps are years old, so retention must never look at them.
        p.put("log.retention.ms", "-1");
        p.put("log.retention.check.interval.ms", "86400000");
        // A deleted topic must be gone before the next contender is measured.
        p.put("log.segment.delete.delay.ms", "100");
        p.put("log.initial.task.delay.ms", "100");

        Path config = Path.of(job.dir(), "server.properties");
        try (Writer out = Files.newBufferedWriter(config)) {
            p.store(out, null);
        }
        String[] format = {"format", "--cluster-id=" + Uuid.randomUuid(), "--config", config.toString()};
        if (StorageTool.execute(format, System.err) != 0) {
            throw new IllegalStateException("the broker's directory could not be formatted");
        }
        new KafkaRaftServer(KafkaConfig.fromProps(p), Time.SYSTEM).startup();
    }
}
