"""What a good trace looks like, three ways for one to be bad, and what the diagnosis says of each."""

import warnings

import stanchion as st

warnings.simplefilter("ignore", st.FitWarning)  # The bad fits are meant, and their diagnoses are printed.


def plain_fit(parameters, model, **settings):
    code = f"parameters {{ {parameters} }} model {{ {model} }}"
    return st.Model.from_code(code, engine="embedded").sample(seed=1, survey=False, **settings)


fits = {
    "good": plain_fit("real x;", "x ~ normal(0, 1);", save_warmup=True),
    # The data fix only the sum, so x wanders along a ridge.
    "wandering": plain_fit("real x, y;", "x + y ~ normal(0, 0.01); x ~ normal(0, 100);", max_depth=5),
    # Each chain stays in the mode where it began.
    "apart": plain_fit(
        "real x;",
        "target += log_mix(0.9, normal_lpdf(x | -8, 1), normal_lpdf(x | 8, 1));",
        inits=[{"x": -8}, {"x": -8}, {"x": 8}, {"x": 8}],
    ),
    # No one step size suits both the neck and the mouth of a funnel.
    "funnel": plain_fit("real x; vector[5] z;", "x ~ normal(0, 3); z ~ normal(0, exp(x / 2));"),
}
for name, fit in fits.items():
    fit.plot.trace("x").savefig(f"trace-{name}.png")
    print(f"== {name}, drawn in trace-{name}.png\n{fit.diagnose()}\n")

fits["apart"].plot.rank().savefig("trace-apart-ranks.png")
fits["wandering"].plot.autocorrelation("x").savefig("trace-wandering-autocorrelation.png")
fits["funnel"].plot.pairs(["x", "z[1]"]).savefig("trace-funnel-pairs.png")
print("The same faults in other views: trace-apart-ranks.png, trace-wandering-autocorrelation.png and")
print("trace-funnel-pairs.png.")
