"""A mean height under a normal prior, then under a prior with two peaks, which plain NUTS gets wrong."""

import warnings

import stanchion as st

normal = st.Model.builtin("normal_normal", engine="embedded")
fit = normal.sample({"y": [170], "known_sd": 10, "prior_mean": 190, "prior_sd": 20}, seed=1)
print("One reading of 170 cm, under a Normal(190, 20) prior. Exactly, the posterior is Normal(174, 8.94).")
print(fit.summary())
fit.plot.prior_posterior().savefig("heights-normal.png")

# The group is one of two kinds, with means near 165 or 178 cm, and three readings do not settle which.
heights, means = [168, 171, 174.5], [165, 178]
data = {"y": heights, "known_sd": 7, "prior_weight": 0.5, "prior_mean": means, "prior_sd": [1, 1]}
exact = st.conjugate.Mixture([st.conjugate.NormalNormal(mean, 1, 7) for mean in means], [0.5, 0.5]).update(heights)
two_peaks = st.Model.builtin("bimodal_prior", engine="embedded")

print(f"\nUnder the two-peaked prior, P(mean < 171.5) is exactly {exact.distribution.cdf(171.5):.3f}.")
print("seed  plain NUTS  its R-hat  default")
for seed in range(1, 6):
    with warnings.catch_warnings(action="ignore", category=st.FitWarning):
        plain = two_peaks.sample(data, seed=seed, survey=False)
    fit = two_peaks.sample(data, seed=seed)
    shares = [(each["mu"] < 171.5).mean() for each in (plain, fit)]
    print(f"{seed:4}  {shares[0]:10.3f}  {plain.summary().loc['mu', 'r_hat']:9.3f}  {shares[1]:7.3f}")
print("Plain chains stay at the peak that they reach first, and R-hat is content if all reach the same one.\n")
print(fit.modes)

plain.plot.trace().savefig("heights-plain.png")
fit.plot.trace().savefig("heights-default.png")
st.crosscheck(plain).report("heights-plain.html")
print("\nWrote heights-normal.png, heights-plain.png, heights-default.png, and the plain run's heights-plain.html.")
