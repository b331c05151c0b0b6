from collections import Counter

import pytest
import torch

from aacsel.api import AacselError
from aacsel.data.resampling import waveform
from aacsel.decoding.ensemble import TokenEnsemble
from aacsel.decoding.options import DecodingOptions
from aacsel.decoding.search import beam_search, roll_out
from aacsel.support.devices import pick_device
from samples import chirp, random_model

CLIPS = [chirp(0.5 + 0.45 * seed, seed) for seed in range(10)]


@pytest.fixture(autouse=True)
def _no_gradients():
    with torch.no_grad():
        yield


def search(model, clips=CLIPS, **options):
    options = DecodingOptions(**{"max_tokens": 12} | options)
    found = beam_search(model.start(clips), model.vocabulary.end_token, options)
    return [beams[0][0] for beams in found]


def generate(model, options):
    """What transformers decodes from the same audio features."""
    features = model.encoder([waveform(clip, 16_000) for clip in CLIPS])
    embedded = model.projection(torch.nn.utils.rnn.pad_sequence(features, batch_first=True))
    lengths = torch.tensor([len(clip) for clip in features])
    end, prefix = model.vocabulary.end_token, model.vocabulary.prefix
    rows = model.bart.generate(
        inputs_embeds=embedded,
        attention_mask=(torch.arange(embedded.shape[1]) < lengths[:, None]).long(),
        decoder_input_ids=torch.tensor([prefix] * len(CLIPS)),
        num_beams=options["beam_size"],
        length_penalty=options["length_penalty"],
        min_new_tokens=options["min_tokens"],
        max_new_tokens=12,
        do_sample=False,
    )[:, len(prefix) :].tolist()
    return [row[: row.index(end)] if end in row else row for row in rows]


@pytest.mark.parametrize(
    ("beam_size", "length_penalty", "min_tokens"),
    [(1, 1.0, 0), (2, 1.0, 1), (3, 1.0, 1), (3, 0.0, 4), (4, 2.0, 0), (5, 0.6, 2)],
)
def test_one_member_decodes_as_generate(beam_size, length_penalty, min_tokens):
    options = {"beam_size": beam_size, "length_penalty": length_penalty, "min_tokens": min_tokens}
    lengths = set()
    for seed in range(8):
        model = random_model(seed, end_bias=2.0)
        found = search(model, **options)
        assert found == generate(model, options)
        assert found == search(TokenEnsemble([model], [1], "probabilities"), **options)
        lengths |= set(map(len, found))
    assert len(lengths) > 1, "the models must end at several lengths, or stopping is untested"


@pytest.mark.parametrize("average", ["probabilities", "log-probabilities"])
def test_copies_decode_as_one(average):
    model = random_model(1, end_bias=4)
    assert search(TokenEnsemble([model] * 3, [1, 2, 5], average)) == search(model)


@pytest.mark.parametrize("members", [1, 2])
def test_a_caption_does_not_depend_on_its_batch(members):
    model = TokenEnsemble(
        [random_model(i, 4) for i in range(members)], [1] * members, "probabilities"
    )
    together = search(model)
    assert len(set(map(tuple, together))) > 3
    assert together == [search(model, [clip])[0] for clip in CLIPS]
    assert together == search(model, CLIPS[::-1])[::-1]


def test_the_two_averages_are_the_weighted_arithmetic_and_geometric_means():
    models = [random_model(0), random_model(1)]
    first, second = (model.start(CLIPS).next_log_probs().exp() for model in models)

    def joint(average):
        return TokenEnsemble(models, [3, 1], average).start(CLIPS).next_log_probs().exp()

    geometric = first**0.75 * second**0.25
    torch.testing.assert_close(joint("probabilities"), 0.75 * first + 0.25 * second)
    torch.testing.assert_close(joint("log-probabilities"), geometric / geometric.sum(1, True))


def test_different_vocabularies_cannot_share_a_search():
    with pytest.raises(AacselError, match="vocabulary"):
        TokenEnsemble([random_model(), random_model(words=("cat",))], [1, 1], "probabilities")


def test_roll_outs_follow_the_model_and_end_with_its_greedy_caption():
    model = random_model(2, end_bias=4)
    end = model.vocabulary.end_token
    rolled = roll_out(model.start(CLIPS), end, 12, samples=2, greedy=True)
    greedy = [[token for token in clip[-1][0] if token != end] for clip in rolled]
    assert greedy == search(model, beam_size=1, min_tokens=0)

    (samples,) = roll_out(model.start(CLIPS[:1]), end, 1, samples=4000, greedy=False)
    token, count = Counter(tokens[0] for tokens, _ in samples).most_common(1)[0]
    expected = model.start(CLIPS[:1]).next_log_probs()[0, token].exp().item()
    assert count / 4000 == pytest.approx(expected, abs=0.03)


@pytest.mark.gpu
@pytest.mark.skipif(pick_device() == "cpu", reason="needs a CUDA or MPS device")
def test_an_accelerator_gives_the_cpus_probabilities_and_decodes():
    model = random_model()
    expected = model.start(CLIPS).next_log_probs().exp()
    found = model.to(pick_device()).start(CLIPS).next_log_probs().exp().cpu()
    torch.testing.assert_close(found, expected, atol=0.02, rtol=0)
    assert len(search(model)) == len(CLIPS)
