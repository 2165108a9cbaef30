from language.comparisons import read


def test_namesakes_in_different_scopes_are_different_variables():
    program = read("""data { real a; real b; } generated quantities {
        real x; real y; real z = 0;
        { real t = a; x = t; } { real t = b; y = t; }
        for (i in 1:3) { if (a > i) continue; z += 1; } }""")
    assert program.descendants(["a"]) & {"x", "y", "z"} == {"x", "z"}


def test_a_function_or_a_truncation_is_not_the_variable_of_that_name():
    program = read("data { int T; } parameters { real gamma; real tau; } model { tau ~ gamma(1, 1) T[0, ]; }")
    assert program.ancestors(["target"]) == {"target", "tau"}


def test_a_local_variable_is_not_a_later_global_of_that_name():
    program = read("""data { real a; real b; } transformed data { real x; { real t = a; x = t; } real t = b; }""")
    assert program.descendants(["b"]) == {"b", "t"}
    assert "t" not in program.descendants(["a"])


def test_unpacking_assigns_each_variable_and_not_its_indices():
    program = read("data { int i; real a; } transformed data { real x; vector[2] y; (x, y[i]) = (a, 1); }")
    assert program.descendants(["a"]) == {"a", "x", "y"}


def test_the_last_of_many_branches_depends_on_every_condition():
    branches = " ".join(f"if (a > {i}) ; else" for i in range(300))
    program = read(f"data {{ real a; real b; }} transformed data {{ real x; {branches} if (b > 0) x = 1; }}")
    assert program.ancestors(["x"]) == {"a", "b", "x"}


def test_to_measure_data_is_to_read_only_their_sizes():
    program = read("data { int N; vector[N] y; } transformed data { int n = rows(y); }")
    assert program.ancestors(["n"]) == {"n", "N"}
