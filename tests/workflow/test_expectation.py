import numpy as np
import pytest

import stanchion as st

pytestmark = pytest.mark.filterwarnings("ignore::stanchion.FitWarning")

AB_TEST = """parameters { vector<lower=0, upper=1>[2] p; }
model { p ~ beta(2, 18); {120, 145} ~ binomial(1000, p); }"""


def test_expect_reaches_a_requested_error():
    fit = st.Model.from_code(AB_TEST, "embedded").sample(seed=1)
    rough = fit.expect(lambda d: d["p"][..., 1] > d["p"][..., 0])
    fine = fit.expect(lambda d: d["p"][..., 1] > d["p"][..., 0], mcse=0.0005)
    assert rough.mcse > 0.002
    assert fine.mcse <= 0.0005
    assert abs(fine.value - 0.9494) < 4 * fine.mcse
    assert fit.draws == 1000
    assert fit.expect(lambda d: d["p"][..., 1] > d["p"][..., 0], mcse=np.inf) == rough
    assert fit.expect(lambda d: d["p"][..., 0] > 0.9).mcse > 0
    np.testing.assert_allclose(fit.expect(lambda d: d["p"]).value, [122 / 1020, 147 / 1020], atol=1e-3)
    with pytest.raises(st.StanchionError, match="one for each chain and draw"):
        fit.expect(lambda d: d["p"][0])
