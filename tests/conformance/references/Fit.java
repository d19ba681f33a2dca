import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.DoubleBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.StringJoiner;
import weka.classifiers.Classifier;
import weka.classifiers.trees.J48;
import weka.classifiers.trees.M5P;
import weka.core.Attribute;
import weka.core.FastVector;
import weka.core.Instance;
import weka.core.Instances;
import weka.core.Utils;

/** Fits the job in each directory named on the command line. runner.py documents the protocol. */
public class Fit {
    public static void main(String[] directories) throws Exception {
        for (String directory : directories) {
            Map<String, Object> result;
            try {
                result = fitJob(Path.of(directory));
            } catch (Exception | StackOverflowError error) {
                result = Map.of("error", toJsonString(error.toString()));
            }
            Files.writeString(Path.of(directory, "fit.json"), toJsonObject(result));
        }
    }

    /** Returns the fields of fit.json, as values whose toString() is JSON. */
    static Map<String, Object> fitJob(Path directory) throws Exception {
        Properties job = new Properties();
        try (var settings = Files.newBufferedReader(directory.resolve("job.properties"))) {
            job.load(settings);
        }
        DoubleBuffer buffer = ByteBuffer.wrap(Files.readAllBytes(directory.resolve("rows.bin")))
            .order(ByteOrder.LITTLE_ENDIAN).asDoubleBuffer();
        Instances header = makeHeader(job.getProperty("n_levels").split(" "));
        Instances train =
            readRows(buffer, header, Integer.parseInt(job.getProperty("n_rows")), true);
        Instances test =
            readRows(buffer, header, Integer.parseInt(job.getProperty("n_test")), false);
        Classifier model = Classifier.forName(
            "weka.classifiers.trees." + job.getProperty("program"),
            Utils.splitOptions(job.getProperty("options")));

        Map<String, Object> result = new LinkedHashMap<>();
        System.gc();
        System.out.println("\n@fit_start");
        long startTime = System.nanoTime();
        try {
            model.buildClassifier(train);
            result.put("seconds", (System.nanoTime() - startTime) / 1e9);
        } finally {
            System.out.println("\n@fit_end");
        }
        result.put("size", countLeaves(model));
        if (test.numInstances() > 0) {
            predict(model, test, result);
        }
        if (Boolean.parseBoolean(job.getProperty("has_details"))) {
            result.put("text", toJsonString(model.toString()));
            if (model instanceof J48 tree) {
                // toString() rounds thresholds; toSource() does not.
                String source = toJsonString(tree.toSource("Tree"));
                result.put("details", toJsonObject(Map.of("source", source)));
            }
        }
        return result;
    }

    static Instances makeHeader(String[] levelCounts) {
        FastVector attributes = new FastVector();
        int target = levelCounts.length - 1;
        for (int column = 0; column <= target; column++) {
            String name = column == target ? "y" : "x" + column;
            FastVector levels = new FastVector();
            for (int level = 0; level < Integer.parseInt(levelCounts[column]); level++) {
                levels.addElement((column == target ? "c" : "v") + level);
            }
            attributes.addElement(
                levels.size() == 0 ? new Attribute(name) : new Attribute(name, levels));
        }
        Instances header = new Instances("table", attributes, 0);
        header.setClassIndex(target);
        return header;
    }

    /** Reads the next columns. Weka also stores a level as its code and a missing value as NaN. */
    static Instances readRows(
            DoubleBuffer buffer, Instances header, int nRows, boolean isTraining) {
        double[][] values = new double[nRows][header.numAttributes()];
        for (int column = 0; column < header.numAttributes(); column++) {
            for (double[] row : values) {
                boolean isStored = isTraining || column != header.classIndex();
                row[column] = isStored ? buffer.get() : Double.NaN;
            }
        }
        Instances rows = new Instances(header, nRows);
        for (double[] row : values) {
            rows.add(new Instance(isTraining ? buffer.get() : 1, row));
        }
        return rows;
    }

    static long countLeaves(Classifier model) {
        if (model instanceof J48 tree) {
            return (long) tree.measureNumLeaves();
        }
        if (model instanceof M5P tree) {
            return (long) tree.measureNumRules();
        }
        // Id3 has no leaf count method; its text has a colon before each leaf's class.
        return model.toString().chars().filter(c -> c == ':').count();
    }

    static void predict(Classifier model, Instances test, Map<String, Object> result)
            throws Exception {
        List<Double> predictions = new ArrayList<>();
        List<String> probabilities = new ArrayList<>();
        for (int row = 0; row < test.numInstances(); row++) {
            predictions.add(model.classifyInstance(test.instance(row)));
            probabilities.add(Arrays.toString(model.distributionForInstance(test.instance(row))));
        }
        result.put("predictions", predictions);
        if (test.classAttribute().isNominal()) {
            result.put("probabilities", probabilities);
        }
    }

    static String toJsonObject(Map<String, Object> fields) {
        StringJoiner json = new StringJoiner(",", "{", "}");
        fields.forEach((name, value) -> json.add(toJsonString(name) + ":" + value));
        return json.toString();
    }

    static String toJsonString(String text) {
        StringBuilder json = new StringBuilder("\"");
        for (char c : text.toCharArray()) {
            json.append(c < ' ' || c == '"' || c == '\\' ? String.format("\\u%04x", (int) c) : c);
        }
        return json.append('"').toString();
    }
}
