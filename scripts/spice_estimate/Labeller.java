import edu.anu.spice.Annotator;
import edu.anu.spice.SpiceParser;
import edu.stanford.nlp.ling.CoreAnnotations;
import edu.stanford.nlp.ling.CoreLabel;
import edu.stanford.nlp.pipeline.Annotation;
import edu.stanford.nlp.pipeline.StanfordCoreNLP;
import edu.stanford.nlp.semgraph.SemanticGraph;
import edu.stanford.nlp.semgraph.SemanticGraphCoreAnnotations.BasicDependenciesAnnotation;
import edu.stanford.nlp.semgraph.SemanticGraphEdge;
import edu.stanford.nlp.util.CoreMap;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import org.json.simple.JSONValue;

/** Reads a caption a line, and prints a JSON line with its words and SPICE's tuples for each. */
public class Labeller extends SpiceParser {
  private static final int BATCH = 100;

  /** For each caption, a row for each word: text, tag, lemma, head (-1 for none), relation. */
  private final Map<String, List<List<Object>>> words = new HashMap<>();

  Labeller() {
    super(null, 1, false);
    annotator = new WithoutEntities();
  }

  private static class WithoutEntities extends Annotator {
    WithoutEntities() {
      super(1, BATCH);
      Properties properties = new Properties();
      properties.setProperty("annotators", "tokenize,ssplit,parse,lemma");
      pipeline = new StanfordCoreNLP(properties);
    }
  }

  @Override
  protected ProposedTuples parseAnnotation(Annotation annotation) {
    List<List<Object>> rows = new ArrayList<>();
    for (CoreMap sentence : annotation.get(CoreAnnotations.SentencesAnnotation.class)) {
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
    words.put(annotation.get(CoreAnnotations.TextAnnotation.class), rows);
    return super.parseAnnotation(annotation);
  }

  private void label(List<String> captions, PrintStream out) {
    Map<String, ArrayList<ArrayList<String>>> tuples = generateTuples(captions);
    for (String caption : captions) {
      out.println(JSONValue.toJSONString(
          Map.of("caption", caption, "words", words.get(caption), "tuples", tuples.get(caption))));
    }
    words.clear();
  }

  public static void main(String[] arguments) throws IOException {
    PrintStream out = new PrintStream(System.out, true, StandardCharsets.UTF_8);
    System.setOut(System.err);
    List<String> captions =
        new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8))
            .lines()
            .toList();
    Labeller labeller = new Labeller();
    for (int start = 0; start < captions.size(); start += BATCH) {
      labeller.label(captions.subList(start, Math.min(start + BATCH, captions.size())), out);
    }
  }
}
