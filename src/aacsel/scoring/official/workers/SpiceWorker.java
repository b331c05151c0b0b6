import edu.anu.spice.Evaluation;
import edu.anu.spice.SpiceParser;
import edu.anu.spice.TupleSet;
import edu.stanford.nlp.pipeline.Annotation;
import edu.stanford.nlp.pipeline.StanfordCoreNLP;
import java.io.IOException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import org.json.simple.JSONValue;

/**
 * Calls SPICE in two steps, so that Python can keep the result of the slow one.
 *
 * <pre>
 * parse  CAPTION                  gives the caption's tuples, as JSON
 * score  TUPLES  REFERENCE_TUPLES...  gives the F-score
 * </pre>
 */
public final class SpiceWorker extends SpiceParser {
    private static final int MAX_THREADS = 8;

    private SpiceWorker() {
        super(null, 1, true);
    }

    public static void main(String[] arguments) throws IOException {
        SpiceWorker worker = new SpiceWorker();
        Lines.serve(
                Math.min(MAX_THREADS, Runtime.getRuntime().availableProcessors()),
                (verb, fields) ->
                        verb.equals("parse") ? worker.parse(fields.get(0)) : worker.score(fields));
    }

    /** Loaded on first use: scoring parsed captions needs no grammar. */
    private static final class Grammar {
        static final StanfordCoreNLP PIPELINE = load();

        private static StanfordCoreNLP load() {
            Properties settings = new Properties();
            // SPICE also runs the named-entity tagger, slow to load, and never reads its tags.
            settings.put("annotators", "tokenize,ssplit,parse,lemma");
            return new StanfordCoreNLP(settings);
        }
    }

    private String parse(String caption) {
        Annotation document = new Annotation(caption);
        Grammar.PIPELINE.annotate(document);
        // SPICE itself extracts tuples on one thread.
        synchronized (this) {
            return JSONValue.toJSONString(parseAnnotation(document).tuples);
        }
    }

    private synchronized String score(List<String> parses) {
        TupleSet caption = merged(parses.subList(0, 1));
        TupleSet references = merged(parses.subList(1, parses.size()));
        return Double.toString(new Evaluation(caption, references, false, true).f);
    }

    private TupleSet merged(List<String> parses) {
        return new TupleSet(parseCaptions(parses, List.of(parses.size())).get(0));
    }

    /** SPICE asks for the tuples of each text. Here the texts are the tuples, as JSON. */
    @Override
    @SuppressWarnings("unchecked")
    protected Map<String, ArrayList<ArrayList<String>>> loadTuples(List<String> parses) {
        Map<String, ArrayList<ArrayList<String>>> decoded = new HashMap<>();
        for (String json : parses) {
            decoded.put(json, (ArrayList<ArrayList<String>>) JSONValue.parse(json));
        }
        return decoded;
    }
}
