import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.MapperFeature;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.json.JsonMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.List;
import java.util.Map;

/** Answers jobs, a line of JSON each, until its input ends. One JVM does many, and so stays warm. */
public final class Main {
    public static void main(String[] args) {
        ObjectMapper json = JsonMapper.builder()
                .enable(MapperFeature.ACCEPT_CASE_INSENSITIVE_PROPERTIES)
                .disable(DeserializationFeature.FAIL_ON_UNKNOWN_PROPERTIES)
                .build();
        // Kafka's threads would keep the JVM alive, hence halt.
        try (BufferedReader in = new BufferedReader(new InputStreamReader(System.in))) {
            for (String line; (line = in.readLine()) != null; ) {
                System.out.println(json.writeValueAsString(answer(json.readValue(line, Job.class))));
            }
        } catch (Throwable failure) {
            failure.printStackTrace();
            Runtime.getRuntime().halt(1);
        }
        Runtime.getRuntime().halt(0);
    }

    private static Job.Answer answer(Job job) throws Exception {
        Job.Answer nothing = new Job.Answer(Map.of(), 0, List.of());
        if (job.task().equals("serve")) {
            Broker.start(job);
            return nothing;
        }
        if (job.task().equals("restart") && !job.load()) {
            return Applications.restart(job);
        }
        try (Topics topics = new Topics(job)) {
            if (job.load()) {
                return topics.load();
            }
            return switch (job.task()) {
                case "append" -> topics.append();
                case "replay" -> topics.replay();
                case "count", "window", "join" -> Applications.process(job, topics);
                case "clear" -> {
                    topics.deleteAll("");
                    yield nothing;
                }
                default -> throw new IllegalArgumentException("Kafka has no task " + job.task());
            };
        }
    }
}
