"""Learn a coin's bias flip by flip, beside maximum likelihood, then get the same answer from Stan."""

import stanchion as st

flips = [1, 1, 1, 0, 1, 1, 1, 1, 1, 1]

belief = st.conjugate.BetaBinomial(2, 2)
print("flip  result  maximum likelihood  posterior mode  90% interval")
for number, flip in enumerate(flips, start=1):
    belief = belief.update(successes=flip, trials=1)
    low, high = belief.interval(0.9)
    result = "heads" if flip else "tails"
    print(f"{number:4}  {result:6}  {belief.mle():18.2f}  {belief.mode():14.2f}  {low:.2f} to {high:.2f}")
print("After three heads, maximum likelihood says that tails cannot happen. The posterior does not.\n")

model = st.Model.builtin("beta_binomial", engine="embedded")
fit = model.sample({"successes": sum(flips), "trials": len(flips), "prior_alpha": 2, "prior_beta": 2}, seed=1)
print(fit)
print("\nAll ten flips at once, against ten updates:")
print(st.crosscheck(fit, exact={"pi": belief}))

fit.plot.prior_posterior().savefig("coin-flips.png")
print("\nWrote coin-flips.png: the prior, the likelihood and the posterior.")
