"""What a subscriber is worth, how sure that figure is, and who should be offered a discount."""

import stanchion as st
from stanchion.markov import best_policy

# Made-up counts of moves from one month to the next.
moves = {
    "trial": {"trial": 40, "basic": 90, "premium": 14, "churned": 56},
    "basic": {"basic": 850, "premium": 45, "at risk": 70, "churned": 35},
    "premium": {"basic": 16, "premium": 370, "at risk": 14},
    "at risk": {"basic": 24, "at risk": 30, "churned": 46},
}
revenue = {"trial": 0, "basic": 10, "premium": 25, "at risk": 10, "churned": 0}
DISCOUNT = 0.99

# No premium customer was seen to churn directly; the prior keeps that possible.
customers = st.MarkovChain.from_counts(moves, prior=0.5, never_left="absorbing")
print("Expected months until churn:", customers.absorption_times().round(1).to_dict())
upgrading = customers.hitting_probabilities("premium")["trial"]
print(f"A trial ever reaches premium with probability {upgrading:.2f}.")

values = customers.posterior(lambda chain: chain.expected_reward(revenue, DISCOUNT), seed=1)
print("Lifetime value, with a 90% interval:", values.quantile([0.05, 0.5, 0.95]).T.round(), sep="\n")

# Suppose that an offer costs 4 a month and keeps half of those who would have left.
with_offer = customers.step_matrix()
for state in customers.transient_states:
    kept = with_offer.loc[state, "churned"] / 2
    with_offer.loc[state, ["churned", state]] += [-kept, kept]
policy = best_policy(
    {"nothing": customers, "offer": with_offer},
    {"nothing": revenue, "offer": {state: revenue[state] - 4 for state in customers.transient_states}},
    DISCOUNT,
)
print("Best action:", policy.actions.to_dict())
print("Lifetime value under that policy:", policy.values.round().to_dict())

customers.plot.diagram(threshold=0.01).savefig("churn-diagram.png")
