import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.Reader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import org.apache.flink.api.common.JobID;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.configuration.ConfigurationUtils;
import org.apache.flink.runtime.execution.ExecutionState;
import org.apache.flink.runtime.executiongraph.AccessExecutionGraph;
import org.apache.flink.runtime.executiongraph.AccessExecutionVertex;
import org.apache.flink.runtime.jobgraph.JobGraph;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.runtime.minicluster.MiniClusterConfiguration;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectMapper;

/** Runs NEXMark's queries on a cluster in this JVM. It answers jobs, a line of JSON each, until its input ends. */
public final class Main {
    public static void main(String[] args) {
        ObjectMapper json = new ObjectMapper();
        // Flink's threads would keep the JVM alive, hence halt.
        try (BufferedReader in = new BufferedReader(new InputStreamReader(System.in))) {
            MiniCluster cluster = new MiniCluster(new MiniClusterConfiguration.Builder()
                    .setConfiguration(settings())
                    .setCommonBindAddress("127.0.0.1")
                    .setNumTaskManagers(1)
                    .setNumSlotsPerTaskManager(Integer.parseInt(settings().toMap().get("parallelism.default")))
                    .build());
            cluster.start();
            for (String line; (line = in.readLine()) != null; ) {
                System.out.println(json.writeValueAsString(answer(cluster, json.readTree(line))));
            }
        } catch (Throwable failure) {
            failure.printStackTrace();
            // Only the end of the output is shown, so the root cause goes last.
            while (failure.getCause() != null) {
                failure = failure.getCause();
            }
            System.err.println(failure);
            Runtime.getRuntime().halt(1);
        }
        Runtime.getRuntime().halt(0);
    }

    static Path resource(String name) throws Exception {
        return Path.of(Main.class.getResource(name).toURI());
    }

    private static Configuration settings() throws Exception {
        Properties properties = new Properties();
        try (Reader file = Files.newBufferedReader(resource("settings.properties"))) {
            properties.load(file);
        }
        return ConfigurationUtils.createConfiguration(properties);
    }

    /** Times a query from the moment at which all its tasks wait for input, until its last checkpoint is complete. */
    private static Map<String, Object> answer(MiniCluster cluster, JsonNode job) throws Exception {
        Path scratch = Path.of(job.get("Scratch").asText());
        Configuration settings = settings();
        settings.setString("execution.checkpointing.dir", scratch.resolve("checkpoints").toUri().toString());
        settings.setString("state.backend.rocksdb.localdir", scratch.resolve("state").toString());
        Run run = Run.begin(job.get("WarmUp").asBoolean());
        JobGraph graph = Queries.plan(job.get("Query").asText(), settings, Path.of(job.get("File").asText()), scratch.resolve("files"));
        JobID id = cluster.submitJob(graph).get().getJobID();
        while (starting(cluster.getExecutionGraph(id).get())) {
            Thread.sleep(50);
        }
        System.gc(); // so that the query does not pay for the planner's garbage

        double cpuBefore = ProcessorTime.seconds();
        long began = System.nanoTime();
        run.started.countDown();
        cluster.requestJobResult(id).get().toJobExecutionResult(Main.class.getClassLoader());
        double cpu = Math.max(ProcessorTime.seconds() - cpuBefore, ProcessorTime.TICK);
        double elapsed = (System.nanoTime() - began) / 1e9;

        Map<String, Double> sample = Map.of("events/CPU-s", job.get("Records").asLong() / cpu, "s", elapsed);
        return Map.of("Sample", sample, "Found", List.of(run.digest()));
    }

    private static boolean starting(AccessExecutionGraph graph) {
        if (graph.getState().isTerminalState()) {
            return false;
        }
        for (AccessExecutionVertex task : graph.getAllExecutionVertices()) {
            if (task.getExecutionState() != ExecutionState.RUNNING && !task.getExecutionState().isTerminal()) {
                return true;
            }
        }
        return graph.getAllVertices().isEmpty();
    }
}
