"""Scores and explanation components in each mode, against an independent plain-Python reference.

The reference takes only fitted data from the index: theme vectors, theme labels and the model's IDF. Its constants are
written out, so that a change to a default must be made here too.
"""

import math
import random
from collections import Counter, defaultdict
from itertools import pairwise

import numpy as np
import pytest

from ir_engine import Index
from ir_engine.lsa.labels import get_theme_labels
from ir_engine.lsa.model import get_model

STOPWORD = "the"
TOPICS = [
    "engine wheel brake driver fuel tyre garage traffic",
    "butter flour oven sugar dough yeast salt crust",
    "anchor mast harbour tide keel sailor rope deck",
]
QUERIES = [
    "engine brake garage",  # More matches than the pool holds.
    "the oven^3 salt salt",  # A stopword, a boost and a repeat.
    "rope wheel",
    "car",  # Five matches, followed by theme-only hits.
    "the car",  # Theme-only hits with a term component.
    "van",  # Full matches outside the pool, so the theme-only hits are deferred.
    "the van",
    "car_fuel",  # An identifier.
]
TITLE_KEY = "coverage", "its title is close to the query"
FEEDBACK_KEYS = [("feedback", f"shares {name} with the best matches") for name in ("words", "themes")]


def generate_records():
    generator = random.Random(3)
    for number in range(270):
        topic = TOPICS[number % 3].split()
        words = generator.choices([*topic, STOPWORD], k=generator.randint(6, 30))
        if number % 3 == 0:
            words[2:2] = ["car", "fuel"] if number < 6 else ["car" if number < 15 else "van" if number < 150 else "bus"]
        yield {"id": f"d{number:03}", "title": " ".join(generator.sample(topic, 2)), "text": " ".join(words)}


def normalize_vector(vector):
    return vector / np.linalg.norm(vector)


def parse_words(query):
    """Return the words of `query`, and the summed boost of each."""
    words, boosts = [], Counter()
    for clause in query.replace("_", " ").split():
        word, _, boost = clause.partition("^")
        words.append(word)
        boosts[word] += float(boost or 1)
    return words, boosts


def scale_components(components, factor):
    return {key: value * factor for key, value in components.items()}


def sum_components(components):
    return sum(components.values())


class Reference:
    """Each `explain_*` method returns {id: {(kind, label): value}} for all hits of a query."""

    def __init__(self, index, records):
        self.titles = {record["id"]: record["title"].split() for record in records}
        self.tokens = {record["id"]: f"{record['title']} {record['text']}".split() for record in records}
        self.average_length = sum(map(len, self.tokens.values())) / len(records)
        reader, model = index.reader, get_model(index.reader)
        self.vectors = {id: reader.read_vectors([reader.find_doc_id(id)])[0].astype(float) for id in self.tokens}
        self.word_vectors = dict(zip(model.column_names, model.term_vectors.astype(float), strict=True))
        self.model_idf = dict(zip(model.column_names, model.vectorizer.idf.tolist(), strict=True))
        self.theme_quality = np.linalg.norm(model.singular_values) / math.sqrt(250) / 0.45
        self.theme_labels = get_theme_labels(reader)

    def count_documents(self, word):
        return sum(word in tokens for tokens in self.tokens.values())

    def compute_idf_weights(self, boosts):
        weights = {}
        for word, boost in boosts.items():
            doc_freq = self.count_documents(word)
            idf = math.log(1 + (len(self.tokens) - doc_freq + 0.5) / (doc_freq + 0.5))
            weights[word] = boost * idf * (0.1 if word == STOPWORD else 1)
        return weights

    def compute_burstiness(self, word):
        doc_count, doc_freq = len(self.tokens), self.count_documents(word)
        total_term_freq = sum(tokens.count(word) for tokens in self.tokens.values())
        residual_idf = math.log2(doc_count * (1 - math.exp(-total_term_freq / doc_count)) / doc_freq)
        return (max(residual_idf, 0) * doc_freq + 6) / (doc_freq + 10)

    def saturate(self, id, term_freq, k1, b):
        return term_freq / (term_freq + k1 * (1 - b + b * len(self.tokens[id]) / self.average_length))

    def list_matches(self, words):
        return [id for id, tokens in self.tokens.items() if set(words) & set(tokens) - {STOPWORD}]

    def split_by_theme(self, id, query_vector, total):
        products = self.vectors[id] * query_vector
        values = total * products / max(products[products > 0].sum(), 1e-12)
        components = defaultdict(float)
        for theme in np.argsort(-values)[:3]:
            if values[theme] > max(0, 0.05 * total):
                components["theme", self.theme_labels[theme]] += values[theme]
        return {**components, ("theme", "other themes"): total - sum_components(components)}

    def explain_keyword(self, query):
        words, boosts = parse_words(query)
        weights = self.compute_idf_weights(boosts)
        return {
            id: {
                ("term", word): weight * 2.2 * self.saturate(id, self.tokens[id].count(word), 1.2, 0.75)
                for word, weight in weights.items()
            }
            for id in self.list_matches(words)
        }

    def explain_theme(self, query):
        words, boosts = parse_words(query)
        query_vector = normalize_vector(
            sum(
                math.log1p(count) * self.model_idf[word] * boosts[word] / count * self.word_vectors[word]
                for word, count in Counter(words).items()
                if word != STOPWORD
            )
        )
        cosines, matches = {id: vector @ query_vector for id, vector in self.vectors.items()}, self.list_matches(words)
        return {
            id: self.split_by_theme(id, query_vector, cosine)
            for id, cosine in cosines.items()
            if cosine >= 0.15 or id in matches
        }

    def explain_hybrid(self, query):
        return HybridReference(self, query).explain_hits()


class HybridReference:
    """For a corpus of short documents. tests/search/test_passage_ranking.py covers long ones."""

    def __init__(self, corpus, query):
        self.corpus = corpus
        self.words, boosts = parse_words(query)
        self.content_words = [word for word in boosts if word != STOPWORD]
        exponent = 0.75 * corpus.average_length / 40
        self.set_weights(
            {
                word: weight * (corpus.compute_burstiness(word) + 0.07) ** exponent * self.words.count(word) ** -0.4
                for word, weight in corpus.compute_idf_weights(boosts).items()
            }
        )
        self.query_length = len(self.content_words) / 8
        odds = 1.2 * self.query_length**0.3
        self.k1, self.b = 1.2, odds / (1 + odds)
        word_vectors = {word: corpus.word_vectors[word] for word in self.content_words}
        self.query_vector = normalize_vector(
            sum(self.weights[word] * vector / np.linalg.norm(vector) ** 0.5 for word, vector in word_vectors.items())
        )
        self.first_stage = {id: self.explain_bm25(id) for id in corpus.list_matches(self.words)}
        self.matches = sorted(self.first_stage, key=lambda id: (-sum_components(self.first_stage[id]), id))
        self.identifier_matches = [
            id for id in self.matches if "_" in query and query.replace("_", " ") in " ".join(corpus.tokens[id])
        ]

    def set_weights(self, weights):
        self.weights = scale_components(weights, 1 / sum(weights[word] for word in self.content_words))

    def compute_term_freq(self, id, word):
        return self.corpus.tokens[id].count(word) + 2 * (word in self.corpus.titles[id])

    def explain_bm25(self, id):
        return {
            ("term", word): weight * self.corpus.saturate(id, self.compute_term_freq(id, word), self.k1, self.b)
            for word, weight in self.weights.items()
        }

    def compute_coverage(self, tokens):
        return sum(self.weights[word] for word in self.content_words if word in tokens)

    def choose_pool(self):
        cosines = {id: vector @ self.query_vector for id, vector in self.corpus.vectors.items()}
        nearest = sorted((id for id in cosines if cosines[id] >= 0.3), key=lambda id: (-cosines[id], id))
        assert len(self.identifier_matches) <= 16
        return sorted({*list(dict.fromkeys(self.matches[:32] + nearest))[:40], *self.identifier_matches})

    def find_best_window(self, id):
        tokens = [token for token in self.corpus.tokens[id] if token != STOPWORD]
        windows = [tokens[max(0, end - 6) : end] for end in range(1, len(tokens) + 1)]
        window = max(windows, key=lambda window: round(self.compute_coverage(window), 9))
        return [word for word in self.content_words if word in window]

    def explain_term_signals(self, id):
        corpus, title, window = self.corpus, self.corpus.titles[id], self.find_best_window(id)
        tokens = [*title, "(marker)", *corpus.tokens[id][len(title) :]]
        pairs = [pair for pair in pairwise(tokens) if pair in pairwise(self.words) and pair[0] != pair[1]]
        components, soft_total = defaultdict(float, self.explain_bm25(id)), 0
        for word, weight in self.weights.items():
            if word_pairs := [pair for pair in pairs if word in pair]:
                label = " next to ".join(sorted(word_pairs[-1], key=self.words.index))
                components["phrase", label] += 0.3 * len(word_pairs) / (len(word_pairs) + 0.5) / len(self.content_words)
            if word == STOPWORD:
                continue
            cosine = corpus.vectors[id] @ normalize_vector(corpus.word_vectors[word])
            soft_freq = self.compute_term_freq(id, word) + 2.8 * corpus.theme_quality * max(0, cosine)
            soft_total += weight * corpus.saturate(id, soft_freq, self.k1, self.b) - components["term", word]
            if word in window:
                components[("phrase", " near ".join(window)) if len(window) > 1 else ("term", word)] += 0.45 * weight
            if word in tokens:
                earliness = self.query_length**0.5 * 20 / (20 + tokens.index(word))
                components["position", "query words come early"] += 0.8 * weight * earliness
        return {**components, **corpus.split_by_theme(id, self.query_vector, soft_total)}

    def explain_document_signals(self, id):
        title, coverage = self.corpus.titles[id], self.compute_coverage(self.corpus.tokens[id])
        title_overlap = sum(word in self.weights for word in title) / len(title) * self.compute_coverage(title)
        return {
            ("coverage", "has all or most of the query"): 0.45 * (coverage**4 + 3 * coverage**16) / 4,
            TITLE_KEY: 0.8 * title_overlap**4,
            ("coverage", "has the joined words in a row"): float(id in self.identifier_matches),
        }

    def make_tfidf_vector(self, id):
        tokens = self.corpus.tokens[id]
        weights = [math.log1p(tokens.count(word)) * math.ceil(8 * idf) for word, idf in self.corpus.model_idf.items()]
        return normalize_vector(np.array(weights))

    def explain_pool(self, pool):
        """Return each pooled document's components before demotion, and the ids of the theme-only hits."""
        term_signals = {id: self.explain_term_signals(id) for id in pool}
        scale = 1 / max(map(sum_components, term_signals.values()))
        components = {id: scale_components(term_signals[id], scale) | self.explain_document_signals(id) for id in pool}
        base_scores = {id: sum_components(components[id]) for id in pool}
        tfidf, vectors = {id: self.make_tfidf_vector(id) for id in pool}, self.corpus.vectors
        max_score = max(base_scores[id] for id in pool if id in self.first_stage)
        feedback = {id: math.exp(7.5 * (base_scores[id] - max_score)) for id in pool if id in self.first_stage}
        feedback = {id: weight * (weight >= 0.01) for id, weight in feedback.items()}
        term_centroid = normalize_vector(sum(weight * tfidf[id] for id, weight in feedback.items()))
        theme_centroid = normalize_vector(sum(weight * vectors[id] for id, weight in feedback.items()))
        confidence = np.average([np.linalg.norm(vectors[id]) for id in feedback], weights=list(feedback.values()))
        theme_centroid -= 0.5 * np.mean([vectors[id] for id in pool], axis=0)
        factor = self.query_length**-0.25 / (1 + 4 * max(components[id][TITLE_KEY] for id in pool))
        theme_factor = 0.9 * factor * confidence * min(self.corpus.theme_quality, 1.5) ** 1.7
        for id in pool:
            components[id] |= {
                FEEDBACK_KEYS[0]: factor * tfidf[id] @ term_centroid,
                FEEDBACK_KEYS[1]: theme_factor * max(0, vectors[id] @ theme_centroid),
            }
        theme_only = [
            id
            for id in pool
            if id not in feedback
            and confidence * vectors[id] @ self.query_vector >= 0.3
            and tfidf[id] @ term_centroid >= 0.1
        ]
        return components, theme_only

    def explain_hits(self):
        pool = self.choose_pool()
        components, theme_only = self.explain_pool(pool)
        scores = {id: sum_components(components[id]) for id in pool}
        hits = {id: components[id] for id in pool if id in self.first_stage}
        full_matches = {id for id in self.matches if set(self.content_words) <= set(self.corpus.tokens[id])}
        is_deferred = not full_matches <= set(pool)
        if theme_only and not is_deferred:
            max_allowed_score = 0.999 * min((scores[id] for id in full_matches), default=math.inf)
            scale = min(1, max_allowed_score / max(scores[id] for id in pool if id not in hits))
            hits |= {id: scale_components(components[id], scale) for id in theme_only}
        if len(self.matches) >= 32:
            min_score = min(map(sum_components, hits.values()))
            scale = 0.999 * min_score / sum_components(self.first_stage[self.matches[31]])
            hits |= {id: scale_components(self.first_stage[id], scale) for id in self.matches if id not in pool}
            if theme_only and is_deferred:
                min_score = scale * sum_components(self.first_stage[self.matches[-1]])
                scale = 0.999 * min_score / max(scores[id] for id in theme_only)
                hits |= {id: scale_components(components[id], scale) for id in theme_only}
        best = max(sorted(hits), key=lambda id: round(sum_components(hits[id]), 7))
        hits[best]["feedback", "sets the subject of the results"] = sum(map(hits[best].pop, FEEDBACK_KEYS))
        return hits


@pytest.fixture(scope="module")
def index_and_reference(tmp_path_factory):
    """An index with two segments and deletions."""
    records = list(generate_records())
    index = Index.build(tmp_path_factory.mktemp("explanations") / "index", records[:250], themes=6, phrases=False)
    index.add(records[250:])
    index.delete([records.pop(21)["id"], records.pop(20)["id"]])
    return index, Reference(index, records)


@pytest.mark.parametrize("query", QUERIES)
@pytest.mark.parametrize("mode", ["keyword", "theme", "hybrid"])
def test_scores_and_components_match_reference(index_and_reference, mode, query):
    index, reference = index_and_reference
    expected_hits = getattr(reference, f"explain_{mode}")(query)
    hits = index.search(query, 1000, mode)
    assert hits.mode == mode and sorted(hits.ids) == sorted(expected_hits)
    for hit in hits:
        expected = expected_hits[hit.id]
        assert hit.score == pytest.approx(sum_components(expected), abs=2e-5)
        actual = Counter()
        for part in hit.explain().parts:
            actual[part.kind, part.label] += part.value
        assert actual.keys() <= expected.keys()
        # The components that would be displayed as zero are added to the largest.
        tolerance = 2e-5 + sum(abs(value) for value in expected.values() if abs(value) < 0.00052)
        assert {key: actual[key] for key in expected} == pytest.approx(expected, abs=tolerance)
        assert all(abs(part.value) >= 0.0005 for part in hit.explain().parts[1:])
