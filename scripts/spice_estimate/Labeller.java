import edu.anu.spice.SpiceParser;
import edu.stanford.nlp.ling.CoreAnnotations;
import edu.stanford.nlp.ling.CoreLabel;
import edu.stanford.nlp.pipeline.Annotation;
import edu.stanford.nlp.pipeline.StanfordCoreNLP;
import edu.stanford.nlp.semgraph.SemanticGraph;
import edu.stanford.nlp.semgraph.SemanticGraphCoreAnnotations.BasicDependenciesAnnotation;
import edu.stanford.nlp.semgraph.SemanticGraphEdge;
import edu.stanford.nlp.util.CoreMap;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import org.json.simple.JSONValue;

/** Like the product's SpiceWorker, but answers with the caption's syntax as well as its tuples. */
public final class Labeller extends SpiceParser {
    private final StanfordCoreNLP grammar;

    private Labeller() {
        super(null, 1, true);
        Properties settings = new Properties();
        settings.put("annotators", "tokenize,ssplit,parse,lemma");
        grammar = new StanfordCoreNLP(settings);
    }

    public static void main(String[] arguments) throws IOException {
        Labeller labeller = new Labeller();
        Lines.serve(1, (verb, fields) -> labeller.label(fields.get(0)));
    }

    private String label(String caption) {
        Annotation document = new Annotation(caption);
        grammar.annotate(document);
        // Read the tree first, in case SPICE edits it.
        List<List<Object>> words = words(document);
        Object tuples = parseAnnotation(document).tuples;
        return JSONValue.toJSONString(Map.of("caption", caption, "words", words, "tuples", tuples));
    }

    /** A row for each word: text, tag, lemma, head (-1 for none), dependency. */
    private static List<List<Object>> words(Annotation document) {
        List<List<Object>> rows = new ArrayList<>();
        for (CoreMap sentence : document.get(CoreAnnotations.SentencesAnnotation.class)) {
            int before = rows.size() - 1;
            for (CoreLabel token : sentence.get(CoreAnnotations.TokensAnnotation.class)) {
                rows.add(Arrays.asList(token.word(), token.tag(), token.lemma(), -1, "root"));
            }
            SemanticGraph tree = sentence.get(BasicDependenciesAnnotation.class);
            for (SemanticGraphEdge edge : tree.edgeIterable()) {
                List<Object> row = rows.get(before + edge.getDependent().index());
                row.set(3, before + edge.getGovernor().index());
                row.set(4, edge.getRelation().toString());
            }
        }
        return rows;
    }
}
