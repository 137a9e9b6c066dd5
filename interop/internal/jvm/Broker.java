import kafka.server.KafkaConfig;
import kafka.server.KafkaRaftServer;
import kafka.tools.StorageTool;
import org.apache.kafka.common.utils.Time;
import org.apache.kafka.common.utils.Utils;

/** Formats a node's directory if it is new, and serves, in one JVM. It takes a properties file and a cluster id. */
public final class Broker {
    public static void main(String[] args) throws Exception {
        String[] format = {"format", "--ignore-formatted", "--config", args[0], "--cluster-id", args[1]};
        if (StorageTool.execute(format, System.out) != 0) {
            System.exit(1);
        }
        KafkaRaftServer server = new KafkaRaftServer(KafkaConfig.fromProps(Utils.loadProps(args[0])), Time.SYSTEM);
        server.startup();
        System.out.println("The broker serves.");
        server.awaitShutdown();
    }
}
