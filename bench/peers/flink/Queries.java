import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.runtime.jobgraph.JobGraph;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.table.api.EnvironmentSettings;
import org.apache.flink.table.api.TableDescriptor;
import org.apache.flink.table.api.bridge.java.StreamStatementSet;
import org.apache.flink.table.api.bridge.java.StreamTableEnvironment;
import org.apache.flink.table.functions.ScalarFunction;

/** Turns a query of queries.sql into a job. */
public final class Queries {
    static JobGraph plan(String name, Configuration settings, Path events, Path files) throws Exception {
        StreamExecutionEnvironment environment = StreamExecutionEnvironment.getExecutionEnvironment(settings);
        StreamTableEnvironment tables = StreamTableEnvironment.create(environment,
                EnvironmentSettings.newInstance().withConfiguration(settings).build());
        tables.createTemporarySystemFunction("count_c", CountC.class);
        for (String statement : statements("tables.sql")) {
            tables.executeSql(statement.replace("${events}", quoted(events)).replace("${files}", quoted(files)));
        }
        String query = find(name);
        StreamStatementSet inserts = tables.createStatementSet();
        if (query.startsWith("INSERT")) {
            inserts.addInsertSql(query);
        } else {
            inserts.addInsert(TableDescriptor.forConnector("checksum").build(), tables.sqlQuery(query));
        }
        inserts.attachAsDataStream();
        return environment.getStreamGraph().getJobGraph();
    }

    private static String quoted(Path path) {
        return path.toAbsolutePath().toString().replace("'", "''");
    }

    private static String[] statements(String file) throws Exception {
        return Files.readString(Main.resource(file)).split(";\n");
    }

    private static String find(String name) throws Exception {
        for (String statement : statements("queries.sql")) {
            String[] parts = statement.split("\n-- " + name + "\n");
            if (parts.length == 2) {
                return parts[1];
            }
        }
        throw new IllegalArgumentException("queries.sql has no " + name);
    }

    /** Counts the letter c, for q14. */
    public static final class CountC extends ScalarFunction {
        public long eval(String text) {
            long count = 0;
            for (int i = 0; i < text.length(); i++) {
                count += text.charAt(i) == 'c' ? 1 : 0;
            }
            return count;
        }
    }
}
