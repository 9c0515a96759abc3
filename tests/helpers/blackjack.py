"""Gymnasium's Blackjack-v1 solved by dynamic programming, with no code shared with qmaze.

The deck is infinite. A natural wins unless the dealer also has one, and its reward is 1.
"""

from functools import cache

import numpy as np

CARD_PROBABILITIES = {card: (4 if card == 10 else 1) / 13 for card in range(1, 11)}
STICK, HIT = 0, 1
# Sentinel score for a natural (21 with the first two cards).
NATURAL = 22


def get_hand_score(total, has_ace):
    return total + 10 if has_ace and total <= 11 else total


@cache
def compute_dealer_distribution(total, has_ace, card_count=1):
    """Return the probability of each final dealer score, where a bust is 0."""
    score = get_hand_score(total, has_ace)
    if score >= 17:
        return {NATURAL if (score, card_count) == (21, 2) else score if score <= 21 else 0: 1.0}
    distribution = {}
    for card, probability in CARD_PROBABILITIES.items():
        for dealer_score, next_probability in compute_dealer_distribution(
            total + card, has_ace or card == 1, card_count + 1
        ).items():
            distribution[dealer_score] = (
                distribution.get(dealer_score, 0) + probability * next_probability
            )
    return distribution


def compute_mean_return(q):
    """Return the expected return of the greedy policy of `q`, or the optimal one if `q` is None."""

    @cache
    def compute_value(total, has_ace, dealer_card, is_initial_hand):
        if total > 21:
            return -1.0
        score, distribution = (
            get_hand_score(total, has_ace),
            compute_dealer_distribution(dealer_card, dealer_card == 1).items(),
        )
        if is_initial_hand and score == 21:
            stick_value = sum(
                probability for dealer_score, probability in distribution if dealer_score != NATURAL
            )
        else:
            stick_value = sum(
                probability * np.sign(score - min(dealer_score, 21))
                for dealer_score, probability in distribution
            )
        hit_value = sum(
            card_probability * compute_value(total + card, has_ace or card == 1, dealer_card, False)
            for card, card_probability in CARD_PROBABILITIES.items()
        )
        if q is None:
            return max(stick_value, hit_value)
        row = np.ravel_multi_index((score, dealer_card, int(score != total)), (32, 11, 2))
        return hit_value if q[row].argmax() == HIT else stick_value

    return sum(
        CARD_PROBABILITIES[first_card]
        * CARD_PROBABILITIES[second_card]
        * CARD_PROBABILITIES[dealer_card]
        * compute_value(first_card + second_card, 1 in (first_card, second_card), dealer_card, True)
        for first_card in CARD_PROBABILITIES
        for second_card in CARD_PROBABILITIES
        for dealer_card in CARD_PROBABILITIES
    )
