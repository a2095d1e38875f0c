"""Association measures for word pairs.

Each function takes four counts, as numbers or as arrays that broadcast: the occurrences of the pair (`pair`), of its
first word (`first`) and of its second word (`second`), and the number of tokens (`total`).
"""

from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from ir_engine.util.arrays import F64


def pmi(pair: ArrayLike, first: ArrayLike, second: ArrayLike, total: ArrayLike) -> F64:
    """Return the pointwise mutual information in bits. It is positive for a pair that is more frequent than chance."""
    return cast(F64, np.log2(np.divide(pair, first) * np.divide(total, second)))


def llr(pair: ArrayLike, first: ArrayLike, second: ArrayLike, total: ArrayLike) -> F64:
    """Return Dunning's log-likelihood ratio, 2 ln(L(dependent) / L(independent)).

    For independent words, it is asymptotically chi-squared with one degree of freedom.
    """
    independent, dependent = _compute_log_likelihoods(*_count_trials(pair, first, second, total))
    return cast(F64, np.maximum(2 * (dependent - independent), 0))


def likelihoods(pair: ArrayLike, first: ArrayLike, second: ArrayLike, total: ArrayLike) -> tuple[F64, F64]:
    """Return the binomial likelihood of the counts if the words are independent, and if they are dependent."""
    from scipy.special import gammaln

    successes, trials = _count_trials(pair, first, second, total)
    log_coefficient = (gammaln(trials + 1) - gammaln(successes + 1) - gammaln(trials - successes + 1)).sum(axis=0)
    independent, dependent = _compute_log_likelihoods(successes, trials)
    return np.exp(log_coefficient + independent), np.exp(log_coefficient + dependent)


def _count_trials(*counts: ArrayLike) -> tuple[F64, F64]:
    """Return the second word's successes and trials: after the first word (row 0), and elsewhere (row 1)."""
    pair, first, second, total = np.array(np.broadcast_arrays(*counts), np.float64)
    successes = np.stack([pair, second - pair])
    # A word that is paired with itself counts on both sides, which can leave more successes than trials.
    return successes, np.maximum(successes, np.stack([first, total - first]))


def _compute_log_likelihoods(successes: F64, trials: F64) -> tuple[F64, F64]:
    """Return the log-likelihood with one probability for both rows, and with a probability for each row."""
    independent = _maximize_log_likelihood(successes.sum(axis=0), trials.sum(axis=0))
    return independent, _maximize_log_likelihood(successes, trials).sum(axis=0)


def _maximize_log_likelihood(successes: F64, trials: F64) -> F64:
    """Return the binomial log-likelihood at the probability `successes / trials`, without the coefficient."""
    outcomes = np.stack([successes, trials - successes])
    probabilities = np.divide(outcomes, trials, out=np.ones_like(outcomes), where=outcomes > 0)
    return cast(F64, (outcomes * np.log(probabilities)).sum(axis=0))
